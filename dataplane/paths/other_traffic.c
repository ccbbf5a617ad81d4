#include "dataplane/paths/other_traffic.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/plan/follow.h"
#include "lib/config/pins.h"

static uint32_t wanted_hop_id(const struct worker *worker, const struct route *route,
                              const uint8_t *ip, unsigned version, uint64_t addresses)
{
    const size_t bytes = version == 4 ? 4 : 16;
    struct flow_hdr flow = {.source.version = (uint8_t)version,
                            .destination.version = (uint8_t)version,
                            .qp = PIN_ANY_QP};

    ip += version == 4 ? IPV4_SOURCE : IPV6_SOURCE;
    memcpy(flow.source.bytes, ip, bytes);
    memcpy(flow.destination.bytes, ip + bytes, bytes);

    const struct hop *hop = pinned_hop(worker->tables, route, &flow);
    hop = hop ? hop : plan_announced_hop(worker, route, addresses);
    return hop ? hop->id : 0;
}

/* Whether its last frame has had time to leave this switch, and then a linger to arrive. */
static bool is_idle(const struct worker *worker, const struct route *route, unsigned priority,
                    tick_t silence)
{
    for (unsigned i = 0; i < route->member_count; i++) {
        const unsigned port = hop_port(worker->tables, route->members[i].hop);

        if (uplink_is_paused(worker, port, priority) ||
            silence <
                reservation_linger(worker->tables, port) + 2 * uplink_delay(worker, port, priority))
            return false;
    }
    return true;
}

const struct hop *other_traffic_route(struct worker *worker, const struct route *route,
                                      struct rte_mbuf *frame)
{
    const struct tables *tables = worker->tables;
    const struct headers headers = frame_headers(frame);
    const uint8_t *ip = frame_data(frame) + headers.l3;
    const uint64_t addresses = address_pair(ip, headers.ip_version);
    struct other_pair *pair =
        &worker->paths
             ->other_pairs[qp_hash((struct qp_key){.addresses = addresses}) % OTHER_PAIR_SLOTS];

    if (UNLIKELY(pair->hop_id || tables->config->pin_count || tables->forecast_table) &&
        (!pair->last_at ||
         is_idle(worker, route, meta_of(frame)->priority, sub_floor(worker->now, pair->last_at)))) {
        pair->addresses = addresses;
        pair->hop_id = wanted_hop_id(worker, route, ip, headers.ip_version, addresses);
    }
    pair->last_at = worker->now | 1;

    const struct hop *hop = pair->hop_id && pair->addresses == addresses
                                ? route_live_member(tables, route, pair->hop_id)
                                : NULL;
    return hop && !hop_is_drained(tables, hop)
               ? hop
               : route_hashed_hop(tables, route,
                                  flow_hash_of(worker->sw->hash_seed, frame_data(frame), &headers),
                                  AVOID_DRAINED);
}
