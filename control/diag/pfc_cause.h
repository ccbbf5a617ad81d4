/*
 * Finds why a port pauses its peer. No queue is walked: an egress queue is assumed to hold a port's
 * frames if QPs lead from the port to the queue, and those QPs are sending, or the queue is stuck
 * and they have sent since its oldest frame came.
 * The caller owns the result. For the control thread, once qp_rates_update has returned true.
 */
#pragma once

#include "control/pfc_watchdog.h"
#include "control/show/qp_rates.h"

#define PFC_CAUSES_MAX_QUEUES 4
#define PFC_CAUSES_MAX_QPS 5

enum pfc_cause {
    PFC_CAUSE_BLOCKED,
    PFC_CAUSE_STORM,
    PFC_CAUSE_PAUSED,
    PFC_CAUSE_OTHER_PRIORITIES,
    PFC_CAUSE_OVERSUBSCRIBED,
    PFC_CAUSE_DEVICE,  /* the device sends less than the port's speed allows */
    PFC_CAUSE_DRAINED, /* the queue was long, and has drained */
    PFC_CAUSES,
};

struct congested_queue {
    unsigned port;
    enum pfc_cause cause;
    bool traced; /* a QP leads to this queue from the port that was asked about */
    struct ingress_load {
        uint32_t qps;
        double bps;
    } senders[MAX_PORTS]; /* by ingress port */
    struct qp_ranking qps;
};

struct pfc_causes {
    unsigned count; /* the longest first */
    unsigned more;  /* left out */
    struct congested_queue queues[PFC_CAUSES_MAX_QUEUES];
    struct qp_ranking victims; /* the port's QPs that go to other queues, but are paused too */
};

/* Finds the egress queues that hold the frames received on `port`. */
void pfc_causes_of_pausing(const struct qp_rates *rates, const struct watchdog *watchdog,
                           unsigned port, unsigned priority, struct pfc_causes *causes);

/* Describes the egress queue of `port`, for when its peer pauses it. */
void pfc_causes_of_queue(const struct qp_rates *rates, const struct watchdog *watchdog,
                         unsigned port, unsigned priority, struct pfc_causes *causes);
