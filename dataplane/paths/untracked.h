/*
 * Keeps order for QPs that find the table full. With no entry, such a QP is hashed over the next
 * hops that its destination host had when these frames began. That set can only shrink, until the
 * host has had none for `ageing` and probes in their priorities have come through every path. Till
 * then a QP that looks new may have frames in flight, so it starts on the same hashed path.
 *
 * For the worker that receives the QP. `route` must have a live next hop.
 */
#pragma once

#include "dataplane/state.h"

/* Returns the next hop for a RoCE frame that has no QP entry. */
const struct hop *untracked_route(struct worker *worker, const struct route *route,
                                  struct rte_mbuf *frame);

/* Returns the next hop that a new QP must start on, or null if it may take any. */
const struct hop *untracked_earlier_hop(struct worker *worker, const struct route *route,
                                        struct rte_mbuf *frame);
