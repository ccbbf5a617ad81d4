/* The routing stage. It sees only the frames whose QP had no next hop cached. */
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/other_traffic.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/paths/untracked.h"
#include "dataplane/pipeline/stages.h"

static bool ends_here(const struct route *route)
{
    return route && (route->kind == ROUTE_LOCAL || route->kind == ROUTE_UNROUTABLE ||
                     route->kind == ROUTE_BROADCAST);
}

/* RFC 1812, 5.3.7, and RFC 4291, 2.5. Linux also refuses its own addresses, but only for IPv4. */
static bool has_martian_source(const struct fib *fib, struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);
    const struct route *route = fib_lookup(fib, meta->ip_version,
                                           frame_data(frame) + meta->l3 +
                                               (meta->ip_version == 4 ? IPV4_SOURCE : IPV6_SOURCE));

    return route && (route->kind == ROUTE_UNROUTABLE ||
                     (route->kind == ROUTE_LOCAL && meta->ip_version == 4));
}

/* For a frame whose route, if it has one, has no next hop that is both resolved and up. */
static void handle_no_next_hop(struct rx_burst *burst, struct rx_frame *frame,
                               const struct route *route)
{
    const struct tables *tables = burst->tables;

    if (!route || route->kind == ROUTE_UNREACHABLE)
        rx_reject(burst, frame, DROP_NO_ROUTE);
    else if (ends_here(route))
        rx_leave(burst, frame, VERDICT_PUNT);
    else if (route->kind == ROUTE_DISCARD)
        rx_drop(burst, frame, DROP_DISCARD_ROUTE);
    else if (route_resolvable_path(tables, route))
        rx_leave(burst, frame, VERDICT_WAIT_NEIGHBOR);
    else if (route->member_count || fib_has_tap(tables->fib, route->paths[0].interface))
        rx_drop(burst, frame, DROP_LINK_DOWN);
    else
        rx_drop(burst, frame, DROP_NO_NEIGHBOR);
}

static void use_only_hop(struct rx_burst *burst, struct rx_frame *frame, const struct route *route,
                         const struct hop *hop)
{
    struct qp *qp = frame->qp;

    frame->hop = hop;
    if (!qp)
        return;
    /* The route may gain next hops, and a marker then needs this. */
    if (route->kind == ROUTE_GATEWAY) {
        const struct headers headers = frame_headers(frame->mbuf);

        qp_save_flow(burst->worker, frame->mbuf, &headers);
    }

    bool forced = qp->hop_id && qp->hop_id != hop->id;
    STAT_ADD(burst->worker->counters.forced_moves, forced);
    qp_take_path(qp, hop, forced ? PATH_WITHDRAWN : PATH_NO_CHOICE);
    qp->review_in = qp->path.review_interval = UINT32_MAX;
    qp->path.skips_left = 0;
    /* Behind a frame that has waited there may be others, which new frames must not overtake. */
    qp->hop = burst->source == RX_FROM_PORT ? hop : NULL;
}

/* `route` is null if an earlier frame of the burst has asked for this QP. */
static void request_path(struct rx_burst *burst, struct rx_frame *frame, const struct route *route)
{
    frame->route = route;
    frame->qp->placing = true;
    burst->needs_path |= rx_frame_bit(burst, frame);
}

static void look_up(struct rx_burst *burst, struct rx_frame *frame)
{
    const struct tables *tables = burst->tables;
    struct neigh_queues *waiting = burst->worker->neigh_queues;
    struct qp *qp = frame->qp;

    if (qp && qp->hop) { /* an earlier frame of the burst has just cached it */
        frame->hop = qp->hop;
        qp->review_in--;
        return;
    }
    if (qp && qp->placing) {
        request_path(burst, frame, NULL);
        return;
    }
    if (qp && qp->path.fence && burst->source == RX_FROM_PORT) {
        rx_leave(burst, frame, VERDICT_WAIT_FENCE);
        return;
    }

    const struct ip_address destination = frame_destination(frame->mbuf);
    if (UNLIKELY(waiting && waiting->frames) && burst->source != RX_FROM_NEIGH_QUEUE &&
        neigh_queue_has_frames(waiting, &destination)) {
        rx_leave(burst, frame, VERDICT_WAIT_NEIGHBOR);
        return;
    }

    const struct route *route = fib_lookup(tables->fib, destination.version, destination.bytes);
    if ((!qp || !qp->hop_id) && !ends_here(route) &&
        UNLIKELY(has_martian_source(tables->fib, frame->mbuf))) {
        rx_reject(burst, frame, DROP_MARTIAN_SOURCE);
        return;
    }

    const struct hop *hop = route ? route_only_hop(tables, route, &destination) : NULL;
    if (!qp && route && route_has_live_member(tables, route) && frame_headers(frame->mbuf).roce)
        frame->hop = untracked_route(burst->worker, route, frame->mbuf);
    else if (hop)
        use_only_hop(burst, frame, route, hop);
    else if (!route || !route_has_live_member(tables, route))
        handle_no_next_hop(burst, frame, route);
    else if (qp)
        request_path(burst, frame, route);
    else
        frame->hop = other_traffic_route(burst->worker, route, frame->mbuf);
}

void route_burst(struct rx_burst *burst)
{
    FOR_EACH_BIT (i, burst->needs_route)
        look_up(burst, &burst->frames[i]);
}
