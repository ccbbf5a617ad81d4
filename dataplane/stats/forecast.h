/* What the forecast planner reads of a switch. For the control thread. */
#pragma once

#include "dataplane/forecast/state.h"
#include "dataplane/switch.h"

/* The traffic between a pair of hosts, over all workers. `index` is below MAX_PAIR_COUNTERS. */
struct pair_counter pair_counter_read(const struct sw *sw, uint32_t index);

/* Whether no route to `host` leads through another switch of the fabric. */
bool host_is_local(const struct sw *sw, const struct ip_address *host);

/* Or NO_PORT. */
unsigned host_port(const struct sw *sw, const struct ip_address *host);

/* Those in which PFC frames can hold the port's peer. */
uint8_t host_pausable_priorities(const struct sw *sw, unsigned port);

struct uplinks {
    unsigned count;
    uint64_t mbps; /* of all that are usable */
};

struct uplinks uplinks_towards(const struct sw *sw, const struct ip_address *host);

/* The speed of the host's port, or of port 0 if the host is not on this leaf. */
uint32_t host_mbps(const struct sw *sw, const struct ip_address *host);

/* How long before a transfer from this host starts its path is reserved. */
tick_t plan_lead_time(const struct sw *sw, const struct ip_address *host);

/* The uplink of a pair's reservation, or else the one that it was last granted; or NO_PORT. */
struct planned_path {
    unsigned port;
    bool is_reserved;
};

struct planned_path planned_path_read(const struct sw *sw, const struct ip_address *source,
                                      const struct ip_address *destination);

/* The reservations for announced transfers that start or end at this leaf. */
struct announced_plan_stats {
    uint64_t leaves;  /* to which they go */
    uint64_t waiting; /* those leaves that have not granted one yet */
    uint64_t granted;
    uint64_t changes; /* times that one was granted a new path */
    bool is_overloaded;
};

struct announced_plan_stats announced_plan_stats_read(const struct sw *sw);
