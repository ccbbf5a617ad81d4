/* What hosts send, or have announced, from which PLAN_WORKER keeps reservations. For any worker. */
#pragma once

#include "dataplane/paths/far_leaf.h"
#include "dataplane/plan/reservation.h"

/* A host is sending, or is about to. */
struct demand {
    struct flow_hdr flow_hdr;
    tick_t linger;
    uint64_t avoided; /* a bit for each member of its route */
    uint32_t hop_id;  /* the path that it has, or that the policy wants; or 0 */
    uint32_t qp;      /* that has caused this; `flow_hdr` has 0 if it is for all of them */
    uint16_t port;    /* the host's, or NO_PORT while that is not known */
    uint32_t mbps;
    bool is_announced;
    bool only_keeps; /* it says nothing of the paths */
    bool holds;      /* its frames wait for the first grant */
    bool moves;      /* the policy wants `hop_id` in place of the reserved path */
};

/* If the ring to PLAN_WORKER is full the report is lost, and the QP's next review repeats it. */
void demand_report(struct worker *worker, const struct demand *demand);

/* With several workers: takes the others' reports, or notices that a wait may have ended. */
void demand_sync(struct worker *worker);

/* A bit for each member on which probes have found loss, a drain or no answer. `leaf` may be null.
 */
uint64_t demand_avoided_paths(const struct route *route, const struct far_leaf *leaf);

/*
 * A NIC may give its whole link to any one QP at any moment. So the QPs between two hosts share one
 * reservation and one path, if an uplink can carry that.
 */
bool demand_fits_one_uplink(const struct tables *tables, const struct route *route, unsigned port,
                            uint32_t fan_out);

/* The time between two reviews of a QP that sends at the reserved rate. */
tick_t demand_review_ticks(const struct reservation *reservation);
