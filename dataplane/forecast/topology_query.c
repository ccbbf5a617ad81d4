/*
 * Sends control's topology queries to other leaves, and stores their replies. A reply is an OAM
 * echo whose counter and time fields are reused, as docs/forecasts.md lists.
 */
#include "dataplane/l2/bridge.h"
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"

#define QUERIES_PER_POLL 16

int port_of_host(const struct sw *sw, const struct tables *tables, const struct ip_address *host)
{
    const struct route *route = fib_lookup(tables->fib, host->version, host->bytes);
    const struct hop *hop = route ? route_only_hop(tables, route, host) : NULL;

    if (!hop)
        return -1;
    return hop->vlan ? bridge_find_port(sw, tables->config, hop->macs, hop->vlan) : hop->port;
}

uint32_t host_mbps(const struct sw *sw, const struct tables *tables, const struct ip_address *host)
{
    int port = port_of_host(sw, tables, host);

    return (uint32_t)div_round_up(port_bps(&tables->profile->ports[port < 0 ? 0 : port]), MEGABIT);
}

/* Sends one query. Returns the link time that it and its reply take, for pacing. */
static tick_t send_query(struct worker *worker, const struct topology_query *query, uint32_t number)
{
    const struct tables *tables = worker->tables;
    const struct ip_address *host = &query->destination;
    const struct route *route = fib_lookup(tables->fib, host->version, host->bytes);
    uint64_t draw = random_u64(&worker->random);
    struct flow_hdr flow_hdr = {.source = query->source,
                                .destination = *host,
                                .dscp = query->dscp,
                                .priority = tables->config->dscp_priority[query->dscp],
                                .source_port = any_source_port(draw)};
    bool no_leaf;

    if (!route || route->kind != ROUTE_GATEWAY)
        return 0;

    const struct hop *hop = query->hop_id ? route_live_member(tables, route, query->hop_id)
                                          : route_hashed_hop(tables, route, draw, AVOID_DRAINED);
    if (!hop || hop->vlan)
        return 0;
    if (query->introduces && route->member_count > 1 && tables_policy(tables, POLICY_PATH)->probes)
        far_leaves_find(worker, route, &flow_hdr, false, &no_leaf);
    if (worker->index)
        return 0;
    flow_hdr.flow_label = host->version == 6 ? flow_hdr.source_port : 0;
    flow_hdr_set_high_priority(worker, hop->port, &flow_hdr);
    oam_send(worker, hop, &flow_hdr,
             &(struct oam_msg){.kind = OAM_TOPOLOGY_QUERY,
                               .origin = worker->sw->identity,
                               .subject = number << 8 | query->entry,
                               .number = tables->forecast_table->round});
    return pace_ticks(pace_of(port_bps(&tables->profile->ports[hop->port])),
                      oam_exchange_bytes(host->version));
}

void topology_query_send(struct worker *worker)
{
    const struct forecast_table *forecast_table = worker->tables->forecast_table;
    struct forecast_state *state = &worker->paths->forecast;
    tick_t taken = 1;

    worker->queries_at = TICK_NEVER;
    if (!forecast_table)
        return;
    if (state->round != forecast_table->round) {
        state->round = forecast_table->round;
        state->queries_sent = 0;
    }
    for (unsigned i = 0; i < QUERIES_PER_POLL && state->queries_sent < forecast_table->query_count;
         i++) {
        taken +=
            send_query(worker, &forecast_table->queries[state->queries_sent], state->queries_sent);
        state->queries_sent++;
    }
    if (state->queries_sent < forecast_table->query_count)
        worker->queries_at = worker->now + taken;
}

void topology_query_fill_reply(const struct worker *worker, unsigned port,
                               const struct ip_address *host, struct oam_msg *echo)
{
    static const struct uplink_set blank;
    const struct tables *tables = worker->tables;
    const struct uplink_set *uplink_set =
        tables->forecast_table ? &tables->forecast_table->uplink_set : &blank;
    uint32_t entry = uplink_set->count ? (echo->subject & UINT8_MAX) % uplink_set->count : 0;
    struct uplink arrival = {0};

    for (uint32_t i = 0; i < uplink_set->count; i++)
        if (uplink_set->uplinks[i].port == port)
            arrival = uplink_set->uplinks[i];
    echo->received_at = (uint64_t)arrival.plane << 32 | host_mbps(worker->sw, tables, host);
    echo->digest = tables->forecast_table ? tables->forecast_table->digest : 0;
    echo->port_bytes = uplink_set->uplinks[entry].plane;
    echo->port_oam_msgs = (uint32_t)arrival.hops << 16 | uplink_set->count << 8 | entry;
    echo->port_mbps = uplink_set->uplinks[entry].mbps;
}

void topology_query_rx_reply(struct worker *worker, const struct oam_msg *echo)
{
    struct forecast_state *state = &worker->paths->forecast;
    uint32_t number = echo->subject >> 8;
    uint8_t count = (uint8_t)(echo->port_oam_msgs >> 8), entry = (uint8_t)echo->port_oam_msgs;

    if (!echo->leaf || echo->number != state->round || number >= state->queries_sent ||
        state->replies[number].round == state->round || count > MAX_NEXT_HOPS ||
        entry >= MAX_NEXT_HOPS)
        return;

    struct topology_reply *reply = &state->replies[number];
    reply->leaf = echo->leaf;
    reply->digest = echo->digest;
    reply->host_mbps = (uint32_t)echo->received_at;
    reply->arrival_plane = (uint32_t)(echo->received_at >> 32);
    reply->arrival_hops = (uint8_t)(echo->port_oam_msgs >> 16);
    reply->entry_plane = echo->port_bytes;
    reply->entry_mbps = echo->port_mbps;
    reply->entry = entry;
    reply->entry_count = count;
    __atomic_store_n(&reply->round, state->round, __ATOMIC_RELEASE);
}
