#include "dataplane/stats/forecast.h"

#include <assert.h>

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"

#define LEAD_LINGERS 8

struct pair_counter pair_counter_read(const struct sw *sw, uint32_t index)
{
    struct pair_counter sum = {0};

    assert(index < MAX_PAIR_COUNTERS);
    for (unsigned worker = 0; worker < sw->worker_count; worker++) {
        const struct pair_counter *part = &sw->workers[worker].paths->forecast.tallies[index];
        tick_t last_at = READ_ONCE(part->last_at);

        sum.bytes += READ_ONCE(part->bytes);
        for (unsigned i = 0; last_at > sum.last_at && i < PAIR_COUNTER_BURSTS; i++)
            sum.began_at[i] = READ_ONCE(part->began_at[i]);
        if (last_at > sum.last_at)
            sum.priority = READ_ONCE(part->priority);
        sum.last_at = max_u64(sum.last_at, last_at);
    }
    return sum;
}

bool host_is_local(const struct sw *sw, const struct ip_address *host)
{
    const struct route *route = fib_lookup(sw->tables->fib, host->version, host->bytes);

    return !route || route_is_last_hop(sw->tables, route);
}

unsigned host_port(const struct sw *sw, const struct ip_address *host)
{
    return port_of_host(sw->tables, host);
}

uint8_t host_pausable_priorities(const struct sw *sw, unsigned port)
{
    const unsigned mode = sw->tables->config->ports[port].pfc_send;

    return mode == PFC_SEND_OFF || mode == PFC_SEND_BACKPRESSURE
               ? 0
               : sw->tables->profile->ports[port].lossless;
}

struct uplinks uplinks_towards(const struct sw *sw, const struct ip_address *host)
{
    const struct tables *tables = sw->tables;
    const struct route *route = fib_lookup(tables->fib, host->version, host->bytes);
    struct uplinks uplinks = {route && route->kind == ROUTE_GATEWAY ? route->member_count : 0, 0};

    for (unsigned i = 0; i < uplinks.count; i++) {
        const struct hop *hop = route->members[i].hop;

        if (hop_is_up(tables, hop) && !hop_is_drained(tables, hop))
            uplinks.mbps += link_speed_mbps(tables, hop_port(tables, hop));
    }
    return uplinks;
}

static unsigned port_or_first(const struct sw *sw, const struct ip_address *host)
{
    const unsigned port = port_of_host(sw->tables, host);

    return port == NO_PORT ? 0 : port;
}

uint32_t host_mbps(const struct sw *sw, const struct ip_address *host)
{
    return link_speed_mbps(sw->tables, port_or_first(sw, host));
}

tick_t plan_lead_time(const struct sw *sw, const struct ip_address *host)
{
    return LEAD_LINGERS * reservation_linger(sw->tables, port_or_first(sw, host));
}

struct planned_path planned_path_read(const struct sw *sw, const struct ip_address *source,
                                      const struct ip_address *destination)
{
    const uint64_t addresses = pair_entry_key(source, destination);
    const struct reservation *own =
        reservation_find(sw->reservations, SIDE_EGRESS, addresses, ANY_QP);
    const uint32_t granted = own ? READ_ONCE(own->hop_id) : 0;
    const struct route *route =
        fib_lookup(sw->tables->fib, destination->version, destination->bytes);
    const struct hop *hop =
        route ? route_live_member(
                    sw->tables, route,
                    granted ? granted : reservation_announced_hop(sw->reservations, addresses, 0))
              : NULL;

    return (struct planned_path){hop ? hop_port(sw->tables, hop) : NO_PORT, hop && granted};
}

static void count_leaves(const struct sw *sw, struct announced_plan_stats *stats)
{
    const struct forecast_table *table = sw->tables->forecast_table;
    const struct far_leaves *leaves = &sw->workers[PLAN_WORKER].paths->leaves;
    bool named[MAX_LEAVES] = {0}, waits[MAX_LEAVES] = {0};

    for (uint32_t i = 0; table && i < table->stream_count; i++) {
        const struct flow_hdr *flow = &table->streams[i].flow_hdr;
        const struct far_leaf *leaf = far_leaves_lookup(leaves, &flow->destination);
        const struct reservation *own =
            reservation_find(sw->reservations, SIDE_EGRESS,
                             pair_entry_key(&flow->source, &flow->destination), flow->qp);

        if (!leaf || !table->streams[i].fan_out)
            continue;
        named[leaf - leaves->leaves] = true;
        waits[leaf - leaves->leaves] |= own && READ_ONCE(own->until) && !READ_ONCE(own->hop_id);
    }
    for (unsigned i = 0; i < MAX_LEAVES; i++) {
        stats->leaves += named[i];
        stats->waiting += waits[i];
    }
}

struct announced_plan_stats announced_plan_stats_read(const struct sw *sw)
{
    const struct reservations *table = sw->reservations;
    struct announced_plan_stats stats = {.changes = READ_ONCE(table->announced_moves)};

    FOR_EACH_RESERVATION (each, table) {
        const unsigned port = READ_ONCE(each->port), side = READ_ONCE(each->side);

        if (!READ_ONCE(each->is_announced) || port == NO_PORT ||
            (side == SIDE_EGRESS && !READ_ONCE(each->hop_id)))
            continue;
        stats.granted++;
        stats.is_overloaded |= link_use_of(READ_ONCE(table->link_mbps[side][port]), 0, 0,
                                           link_speed_mbps(sw->tables, port))
                                   .others > LINK_FULL;
    }
    count_leaves(sw, &stats);
    return stats;
}
