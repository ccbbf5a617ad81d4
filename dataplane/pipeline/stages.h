/* The stages up to admission, in their order. Only pipeline.c calls them. */
#pragma once

#include "dataplane/pipeline/rx_burst.h"

/* pipeline/parse.c: checks the headers, and fills each rx_frame and each frame's metadata. */
void parse_burst(struct rx_burst *burst);

/* pipeline/classify.c: priority, VLAN and MAC learning; and whether to route, bridge or punt. */
void classify_burst(struct rx_burst *burst);

/* qp/qp_track.c: finds or makes each frame's QP, counts it, and takes its cached next hop. */
void qp_track_burst(struct rx_burst *burst);

/* l3/route.c: gives each frame in `needs_route` a next hop, or puts it in `needs_path`. */
void route_burst(struct rx_burst *burst);

/* paths/select.c: skips a review that is due, if the last one's answer still holds. */
bool review_can_wait(const struct rx_burst *burst, const struct rx_frame *frame);

/* paths/select.c: has the path policy choose next hops for the frames in `needs_path`. */
void select_burst(struct rx_burst *burst);

/* l3/rewrite.c: TTL, MACs and egress port. A next hop in a VLAN turns the verdict to bridging. */
void rewrite_burst(struct rx_burst *burst);

/* l2/bridge.c: finds each bridged frame's egress port, and tags the frame for it. */
void bridge_burst(struct rx_burst *burst);

/* pipeline/dispatch.c: admits and enqueues the forwarded frames, and acts on other verdicts. */
void dispatch_burst(struct rx_burst *burst);
