/* What the forecast planner reads of a switch. For the control thread. */
#pragma once

#include "dataplane/forecast/follow.h"
#include "dataplane/switch.h"

/* The traffic between a pair of hosts, over all workers. `index` is below MAX_PAIR_COUNTERS. */
struct pair_counter pair_counter_read(const struct sw *sw, uint32_t index);

/* The reply to the forecast table's query number `query`, or null if none has come in `round`. */
const struct topology_reply *topology_reply_find(const struct sw *sw, uint32_t query,
                                                 uint32_t round);

/* Whether no route to `host` leads through another switch of the fabric. */
bool host_is_local(const struct sw *sw, const struct ip_address *host);

/* A port's speed, rounded up, as topology queries report it. */
uint32_t port_mbps(const struct sw *sw, unsigned port);
