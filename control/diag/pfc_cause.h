/*
 * Why a port pauses its peer. No queue is walked: a queue is taken to hold a port's frames if QPs
 * lead from the one to the other, and they are sending or the queue is stuck. For the control
 * thread, after a complete look at the rates.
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
    PFC_CAUSE_DEVICE,  /* it sends less than it may */
    PFC_CAUSE_DRAINED, /* it has been long, and is not now */
    PFC_CAUSES,
};

struct congested_queue {
    unsigned port;
    enum pfc_cause cause;
    bool traced; /* a QP leads to it from the port that was asked about */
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
    struct qp_ranking
        victims; /* the port's QPs that are bound elsewhere, and are paused all the same */
};

/* The queues that hold what came in at `port`. */
void pfc_causes_of_pausing(const struct qp_rates *rates, const struct watchdog *watchdog,
                           unsigned port, unsigned priority, struct pfc_causes *causes);

/* The port's own queue, for when it is the one that is paused. */
void pfc_causes_of_queue(const struct qp_rates *rates, const struct watchdog *watchdog,
                         unsigned port, unsigned priority, struct pfc_causes *causes);
