/* Takes other switches' requests for reservations. */
#pragma once

#include "dataplane/plan/reservation.h"

/* Whether a switch between the leaves has a part in this request, and so must take it. */
bool grant_concerns_transit(const struct oam_msg *request);

/* For PLAN_WORKER: answers a request that came in by `port`, or notes it and sends it on. */
void grant_rx_request(struct worker *worker, unsigned port, struct oam_msg request,
                      struct flow_hdr flow_hdr);

/* For a QP of ACKs: the next hop on whose port the reverse direction has a grant, or null. */
const struct hop *grant_return_hop(const struct worker *worker, const struct route *route,
                                   const struct flow_hdr *flow_hdr);
