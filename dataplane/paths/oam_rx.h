/* Signals that arrive: which end here, and their echoes. Any policy answers the other leaves. */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/rx/rx_burst.h"

enum oam_fate {
    OAM_PASSES, /* it is for another switch, or is no signal: forward it as any frame */
    OAM_TAKEN,
    OAM_KEPT, /* a marker, left EGRESS_MARKER to keep its place in the burst */
};

/* For a frame that is to be routed, and for which may_be_oam holds. */
enum oam_fate oam_rx_classify(struct arrival *arrival, struct rte_mbuf *frame);

/* Sends a kept marker after the frames before it, to the owner of its QP's egress queue. */
void oam_rx_marker(struct arrival *arrival, struct rte_mbuf *frame);

/* Answers a signal that came in by `port`. */
void oam_echo(struct worker *worker, unsigned port, struct oam_msg oam,
              const struct flow_hdr *came);

/* Acts on a marker, a booking or an echo that has reached the worker it is for, and frees it. */
void oam_rx_deliver(struct worker *worker, struct rte_mbuf *frame);
