#include "dataplane/plan/announce.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/plan/demand.h"

#define STREAMS_PER_POLL 64

/* Returns whether its far leaf is still being sought. */
static bool announce(struct worker *worker, const struct announced_stream *stream)
{
    const struct tables *tables = worker->tables;
    const struct ip_address *host = &stream->flow_hdr.destination;
    const struct route *route = fib_lookup(tables->fib, host->version, host->bytes);
    const unsigned host_port = port_of_host(tables, &stream->flow_hdr.source);
    const unsigned port = host_port % NO_PORT; /* for speeds */
    bool no_leaf;

    if (!route || route->kind != ROUTE_GATEWAY || route->member_count < 2)
        return false;

    const struct far_leaf *leaf =
        far_leaves_find(worker, route, &stream->flow_hdr, false, &no_leaf);
    if (worker->index != PLAN_WORKER || !stream->fan_out || no_leaf)
        return !leaf && !no_leaf;

    struct demand demand = {stream->flow_hdr,
                            3 * reservation_linger(tables, port) / 2,
                            demand_avoided_paths(route, leaf),
                            stream->first_path - 1U < route->member_count
                                ? route->members[stream->first_path - 1].hop->id
                                : 0,
                            .port = (uint16_t)host_port,
                            .mbps = link_speed_mbps(tables, port) /
                                    (host_port == NO_PORT ? stream->fan_out : 1),
                            .is_announced = true};
    if (demand_fits_one_uplink(tables, route, port, stream->fan_out))
        demand.flow_hdr.qp = 0;
    if (demand.flow_hdr.qp || demand_fits_one_uplink(tables, route, port, stream->fan_out))
        demand_report(worker, &demand);
    worker->announce_at =
        min_u64(worker->announce_at, worker->now + reservation_linger(tables, port));
    return false;
}

void plan_announce(struct worker *worker)
{
    const struct forecast_table *table = worker->tables->forecast_table;
    const struct policy *policy = tables_policy(worker->tables, POLICY_PATH);
    struct forecast_state *state = &worker->paths->forecast;

    worker->announce_at = state->next_stream ? state->again_at : TICK_NEVER;
    if (!table || !policy->probes || policy->unordered) {
        worker->announce_at = TICK_NEVER;
        return;
    }
    for (unsigned n = 0; n < STREAMS_PER_POLL && state->next_stream < table->stream_count; n++)
        if (announce(worker, &table->streams[state->next_stream++]))
            worker->announce_at =
                min_u64(worker->announce_at,
                        worker->now + leaf_dead_interval(worker->tables->config, NULL) / 4);
    state->again_at = worker->announce_at;
    if (state->next_stream < table->stream_count)
        worker->announce_at = worker->now + 1;
    else
        state->next_stream = 0;
}
