#include "dataplane/l3/nexthop.h"

#include <math.h>

#include "dataplane/qp/qp_table.h"

/* Weighted rendezvous hashing: of exponential waits at these rates, the shortest wins. */
static uint64_t weighted_score(uint64_t hash, uint32_t weight)
{
    double wait = -log((double)(int64_t)(hash >> 11 | 1) * 0x1p-53) / weight;

    return UINT64_MAX - (uint64_t)(wait * 0x1p57);
}

const struct hop *route_hashed_hop(const struct tables *tables, const struct route *route,
                                   uint64_t flow_hash, enum drain_rule rule)
{
    const struct hop *best = NULL;
    uint64_t best_score = 0;
    bool best_avoided = false;

    for (const struct member *each = route->members; each < route->members + route->member_count;
         each++) {
        const struct hop *hop = each->hop;
        bool avoided = rule == AVOID_DRAINED && hop_is_drained(tables, hop);
        uint64_t score = mix64(flow_hash + hop->id * GOLDEN_RATIO_64);

        if (UNLIKELY(route->weighted))
            score = weighted_score(score, each->weight);
        if (hop_is_up(tables, hop) &&
            (!best || avoided < best_avoided || (avoided == best_avoided && score > best_score))) {
            best = hop;
            best_avoided = avoided;
            best_score = score;
        }
    }
    return best;
}

const struct hop *route_live_member(const struct tables *tables, const struct route *route,
                                    uint32_t hop_id)
{
    const struct member *member = route_member(route, hop_id);

    return member && hop_is_up(tables, member->hop) ? member->hop : NULL;
}

const struct path *route_resolvable_path(const struct tables *tables, const struct route *route)
{
    for (const struct path *path = route->paths; path < route->paths + route->path_count; path++)
        if (fib_has_tap(tables->fib, path->interface) && interface_is_up(tables, path->interface))
            return path;
    return NULL;
}

bool route_has_live_member(const struct tables *tables, const struct route *route)
{
    for (unsigned i = 0; i < route->member_count; i++)
        if (hop_is_up(tables, route->members[i].hop))
            return true;
    return false;
}

bool route_must_wait(const struct tables *tables, const struct ip_address *destination,
                     struct path *awaited)
{
    const struct route *route = fib_lookup(tables->fib, destination->version, destination->bytes);
    const struct path *path = route ? route_resolvable_path(tables, route) : NULL;

    if (!path || route->kind == ROUTE_LOCAL)
        return false;
    *awaited = *path;
    if (route->kind != ROUTE_CONNECTED)
        return !route_has_live_member(tables, route);
    awaited->gateway = *destination;
    return !fib_hop(tables->fib, destination, path->interface);
}

const struct hop *route_only_hop(const struct tables *tables, const struct route *route,
                                 const struct ip_address *destination)
{
    if (route->kind == ROUTE_CONNECTED)
        return fib_hop(tables->fib, destination, route->paths[0].interface);
    if (route->member_count != 1)
        return NULL;

    const struct hop *hop = route->members[0].hop;
    return hop_is_up(tables, hop) || !route_resolvable_path(tables, route) ? hop : NULL;
}

unsigned port_of_host(const struct tables *tables, const struct ip_address *host)
{
    const struct route *route = fib_lookup(tables->fib, host->version, host->bytes);
    const struct hop *hop = route ? route_only_hop(tables, route, host) : NULL;

    return hop ? hop_known_port(tables, hop) : NO_PORT;
}

bool route_is_last_hop(const struct tables *tables, const struct route *route)
{
    if (!route || route->kind != ROUTE_GATEWAY)
        return route && route->kind == ROUTE_CONNECTED;
    for (unsigned i = 0; i < route->path_count; i++)
        if (interface_is_fabric(tables, route->paths[i].interface))
            return false;
    return true;
}

uint64_t flow_hash_of(uint64_t seed, const uint8_t *data, const struct headers *headers)
{
    const uint8_t *l4 = data + headers->l4;
    uint64_t flow = headers->roce        ? load_be32(l4 + UDP_BYTES + BTH_QP_WORD) & BTH_24_BITS
                    : headers->has_ports ? load32(l4)
                                         : 0;
    uint64_t pair = address_pair(data + headers->l3, headers->ip_version);

    return mix64(mix64(pair + seed) + (flow | (uint64_t)headers->protocol << 32));
}
