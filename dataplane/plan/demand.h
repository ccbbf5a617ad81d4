/* Tells the plan what is being sent, or has been announced, and has QPs follow it. For any worker.
 */
#pragma once

#include "dataplane/plan/reservation.h"
#include "dataplane/policy.h"

/* Before the policy is asked: sets `booked`, `planned` and `is_delayed`. */
void plan_describe(const struct worker *worker, struct placement *placement);

struct plan_answer {
    const struct hop *hop;
    enum path_reason reason; /* PATH_NO_CHOICE if `hop` is not the plan's */
    bool holds;              /* the QP's frames are to wait in a fence for a grant */
};

/* After the policy has answered `hop`: reports the QP, and returns what it is to do. */
struct plan_answer plan_follow(struct worker *worker, const struct placement *placement,
                               const struct hop *hop);

/* Until when a QP's frames wait for its grant, or 0. Sets `*hop_id` if it has one. */
tick_t plan_holds(const struct worker *worker, const struct qp *qp, uint32_t *hop_id);

/* Keeps the reservation of a QP whose frames are held. Returns when to do so again. */
tick_t plan_keep(struct worker *worker, const struct qp *qp);

/* Reports some of the forecast table's transfers, finds their far leaves, and sets `announce_at`.
 */
void plan_announce(struct worker *worker);

/* With several workers: takes the others' reports, or notices that a wait may have ended. */
void plan_sync(struct worker *worker);
