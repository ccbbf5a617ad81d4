/* Choosing among a route's next hops. These only read the tables, so any thread may call them. */
#pragma once

#include "dataplane/tables.h"

enum drain_rule {
    AVOID_DRAINED, /* a drained member is used only if no other is up */
    IGNORE_DRAINS,
};

/*
 * RoCE is hashed on its destination QP and not on its UDP source port, which some NICs change on
 * a live QP. The seed goes in before a non-linear mix, so each switch splits flows differently.
 */
uint64_t flow_hash_of(uint64_t seed, const uint8_t *data, const struct headers *headers);

/*
 * ECMP by rendezvous hashing, so that removing a member moves only that member's flows. Null if
 * no member is up.
 */
const struct hop *route_hashed_hop(const struct tables *tables, const struct route *route,
                                   uint64_t flow_hash, enum drain_rule rule);

/* The member with this id if it is up, or null. */
const struct hop *route_live_member(const struct tables *tables, const struct route *route,
                                    uint32_t hop_id);
bool route_has_live_member(const struct tables *tables, const struct route *route);

/* The next hop if there is no choice, or null. If its link is down, its port counts the drop. */
const struct hop *route_only_hop(const struct tables *tables, const struct route *route,
                                 const struct ip_address *destination);

/* The port by which routed frames reach a host, or NO_PORT if there may be several. */
unsigned port_of_host(const struct tables *tables, const struct ip_address *host);

/* A path on which the kernel could resolve a neighbour now, or null. */
const struct path *route_resolvable_path(const struct tables *tables, const struct route *route);

/* Whether frames for `destination` must wait for ARP or ND. If so, `awaited` is the neighbour. */
bool route_must_wait(const struct tables *tables, const struct ip_address *destination,
                     struct path *awaited);

/* Whether the route, which may be null, leaves the fabric at this switch. */
bool route_is_last_hop(const struct tables *tables, const struct route *route);
