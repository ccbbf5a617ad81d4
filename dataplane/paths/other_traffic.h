/*
 * IP traffic that is not RoCE follows the pin or the announced path of its pair of hosts, and is
 * hashed if there is none. It has no markers, so its path changes only while the pair is idle.
 *
 * For the worker that receives the frame. `route` must have a live next hop.
 */
#pragma once

#include "dataplane/state.h"

#define OTHER_PAIR_SLOTS 4096

/* Pairs that share a slot are idle only together, and all but one of them are hashed. */
struct other_pair {
    uint64_t addresses; /* from address_pair */
    tick_t last_at;
    uint32_t hop_id; /* or 0 */
};

const struct hop *other_traffic_route(struct worker *worker, const struct route *route,
                                      struct rte_mbuf *frame);
