/* Has a QP report its demand, and follow its reservation. For the worker that receives the QP. */
#pragma once

#include "dataplane/plan/reservation.h"
#include "dataplane/policy.h"

/* Before the policy is asked: sets `booked`, `planned` and `is_delayed`. */
void plan_describe(const struct worker *worker, struct placement *placement);

/* The path that a pair of hosts was last granted for a forecast, or null. A transfer may come late.
 */
const struct hop *plan_announced_hop(const struct worker *worker, const struct route *route,
                                     uint64_t addresses);

struct plan_answer {
    const struct hop *hop;
    enum path_reason reason; /* PATH_NO_CHOICE if `hop` is not the plan's */
    bool holds;              /* the QP's frames are to wait in a fence for a grant */
};

/* After the policy has answered `hop`: reports the QP, and returns what it is to do. */
struct plan_answer plan_follow(struct worker *worker, const struct placement *placement,
                               const struct hop *hop);

/* Until when a QP that waits from `since` waits on, or 0. Sets `*hop_id` if it has a grant. */
tick_t plan_holds(const struct worker *worker, const struct qp *qp, tick_t since, uint32_t *hop_id);

/* Keeps the reservation of a QP whose frames are held. Returns when to do so again. */
tick_t plan_keep(struct worker *worker, const struct qp *qp);

/*
 * Does the plan's part of skipping a QP's review. False, with nothing done, unless the QP still has
 * no reservation, or is on the path of one that needs no renewal yet, behind a short queue.
 */
bool plan_skip_review(const struct worker *worker, struct qp *qp);
