/* Received OAM frames: which end at this switch, and which worker handles each. For workers. */
#pragma once

#include "dataplane/state.h"

enum oam_target {
    OAM_IN_TRANSIT, /* it is for another switch, or is not OAM: route it as any frame */
    OAM_FROM_HOST,  /* hosts may not send OAM */
    OAM_FOR_US,
};

/* For a frame that is to be routed, and for which may_be_oam holds. It changes nothing. */
enum oam_target oam_target_of(const struct worker *worker, struct rte_mbuf *frame);

/* Takes a frame that is OAM_FOR_US. The frames that came before it must have been enqueued. */
void oam_rx(struct worker *worker, struct rte_mbuf *frame);

/* Takes a frame that oam_rx has passed to this worker. */
void oam_rx_deliver(struct worker *worker, struct rte_mbuf *frame);
