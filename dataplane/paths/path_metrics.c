/* Builds a policy's path views: our own ports' present state, and the rest as last probed. */
#include <math.h>

#include "dataplane/paths/paths.h"

#define CLAIM_LIFE 8 /* in time constants of the load meter */

/*
 * Returns what is left of a path_claim's load. It decays as the meter starts to measure that load.
 */
static double claim_left(const struct worker *worker, const struct load_meter *meter, unsigned port)
{
    int64_t claimed = READ_ONCE(meter->claimed);
    tick_t age = sub_floor(worker->now, READ_ONCE(meter->claimed_at));
    tick_t memory = pace_ticks(pace_of(port_bps(&worker->tables->profile->ports[port])),
                               (uint64_t)PATH_LOAD_BYTES);

    if (!claimed || age >= CLAIM_LIFE * memory)
        return 0;
    return (double)claimed / SHARE_ONE * exp(-(double)age / (double)memory);
}

void path_claim(const struct policy_call *call, const struct path_view *view, double bps)
{
    struct worker *worker = call->worker;
    const unsigned port = hop_known_port(call->tables, view->hop);

    if (port == NO_PORT)
        return;

    struct load_meter *meter = &worker->paths->meters[port];
    double load = claim_left(worker, meter, port) + bps / (double)view->near.bps;
    WRITE_ONCE(meter->claimed, (int64_t)(load * SHARE_ONE));
    WRITE_ONCE(meter->claimed_at, worker->now);
}

/* Updates and returns the port's offered load: a moving average over about PATH_LOAD_BYTES. */
static double read_meter(struct worker *worker, unsigned port)
{
    struct load_meter *meter = &worker->paths->meters[port];
    double room = (double)(int64_t)(worker->now - meter->read_at) *
                  (double)(int64_t)port_bps(&worker->tables->profile->ports[port]) /
                  (8.0 * TICKS_PER_S);
    uint64_t offered = READ_ONCE(worker->sw->ports[port].offered_bytes);
    double memory = PATH_LOAD_BYTES;

    meter->load = (meter->load * memory + (double)(int64_t)(offered - meter->offered_bytes)) /
                  (memory + room);
    meter->offered_bytes = offered;
    meter->read_at = worker->now;
    return meter->load;
}

static struct path_view view_of(struct worker *worker, const struct placement *placement,
                                const struct member *member)
{
    const struct hop *hop = member->hop;
    const unsigned port = hop_known_port(worker->tables, hop);
    const struct far_path *far = leaf_path(placement->likely_leaf, hop->id);
    struct path_view view = {.hop = hop, .weight = member->weight};

    if (port == NO_PORT) {
        view.near.bps = placement->ingress_bps;
        return view;
    }
    view.near.bps = port_bps(&worker->tables->profile->ports[port]);
    view.near.load = read_meter(worker, port);
    for (unsigned i = 0; i < worker->sw->worker_count; i++)
        view.near.load += claim_left(worker, &worker->sw->workers[i].paths->meters[port], port);
    view.near.delay = uplink_delay(worker, port, placement->priority);
    view.near.paused = uplink_is_paused(worker, port, placement->priority);
    if (far) {
        view.far.delay = leaf_delay(placement->likely_leaf, far, worker->now);
        view.far.bps = far->last_link_bps;
        view.far.load = (double)far->load / SHARE_ONE;
        view.far.paused = far->pausing_at &&
                          worker->now - far->pausing_at < 8 * placement->likely_leaf->round_trip;
        view.loss = (double)far->loss / SHARE_ONE;
    }
    return view;
}

enum path_state best_path_state(const struct tables *tables, const struct placement *placement)
{
    uint64_t least = PATH_STATE_DOWN;

    for (unsigned i = 0; least && i < placement->route->member_count; i++)
        least = min_u64(least,
                        path_state_of(tables, placement->leaf, placement->route->members[i].hop));
    return (enum path_state)least;
}

unsigned path_views(const struct policy_call *call, const struct placement *placement,
                    struct path_view *views)
{
    const struct route *route = placement->route;
    enum path_state least = best_path_state(call->tables, placement);
    unsigned count = 0;

    for (unsigned i = 0; i < route->member_count; i++)
        if (path_state_of(call->tables, placement->leaf, route->members[i].hop) == least)
            views[count++] = view_of(call->worker, placement, &route->members[i]);
    return count;
}
