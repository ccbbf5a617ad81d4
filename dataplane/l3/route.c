#include "dataplane/l3/route.h"

#include "dataplane/paths/paths.h"

/*
 * RoCE is hashed on its destination QP and not on its UDP source port, which some NICs change on
 * a live QP. The seed goes in before a non-linear mix, so each switch splits flows differently.
 */
static uint64_t flow_hash(const struct arrival *arrival, const uint8_t *data,
                          const struct headers *headers)
{
    const uint8_t *l4 = data + headers->l4;
    uint64_t flow = headers->roce        ? load_be32(l4 + UDP_BYTES + BTH_QP_WORD) & BTH_24_BITS
                    : headers->has_ports ? load32(l4)
                                         : 0;
    uint64_t pair = address_pair(data + headers->l3, headers->ip_version);

    return mix64(mix64(pair + arrival->worker->sw->hash_seed) +
                 (flow | (uint64_t)headers->protocol << 32));
}

/* A frame that has waited may have others behind it, which the QP's next frame must not pass. */
static void remember_hop(const struct arrival *arrival, struct qp *qp, const struct hop *hop)
{
    qp->hop = arrival->releasing ? NULL : hop;
}

static void settle(struct arrival *arrival, struct qp *qp, const struct hop *hop)
{
    bool forced = qp->hop_id && qp->hop_id != hop->id;

    STAT_ADD(arrival->worker->counters.forced_moves, forced);
    qp_take_path(qp, hop, forced ? PATH_WITHDRAWN : PATH_NO_CHOICE);
    qp->review_in = qp->path.granted = UINT32_MAX;
    remember_hop(arrival, qp, hop);
}

static bool send_via(struct arrival *arrival, struct rte_mbuf *frame, const struct hop *hop)
{
    const struct frame_meta *meta = meta_of(frame);

    return route_via(arrival, frame, frame_data(frame), meta->l3, meta->ip_version, hop);
}

static bool await_placement(struct rte_mbuf *frame)
{
    meta_of(frame)->egress = EGRESS_UNPLACED;
    return true;
}

struct ip_address route_destination(struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);
    const uint8_t *ip = frame_data(frame) + meta->l3;

    return ip_from(meta->ip_version,
                   ip + (meta->ip_version == 4 ? IPV4_DESTINATION : IPV6_DESTINATION));
}

static bool set_aside(struct arrival *arrival, struct rte_mbuf *frame, uint16_t egress)
{
    meta_of(frame)->egress = egress;
    arrival->irregular = true;
    return true;
}

/* For a frame whose route, if it has one, has no next hop that is both known and up. */
static bool dead_end(struct arrival *arrival, struct rte_mbuf *frame, const struct route *route)
{
    const struct tables *tables = arrival->tables;

    if (!route || route->kind == ROUTE_UNREACHABLE)
        return punt_error(arrival, frame, DROP_NO_ROUTE);
    if (route->kind == ROUTE_LOCAL || route->kind == ROUTE_UNROUTABLE)
        return punt_local(arrival, frame);
    if (route->kind == ROUTE_DISCARD)
        return arrival_drop(arrival, frame, DROP_DISCARD_ROUTE);
    if (route_resolvable_path(tables, route))
        return set_aside(arrival, frame, EGRESS_HELD);

    bool down = route->member_count || fib_has_tap(tables->fib, route->paths[0].interface);
    return arrival_drop(arrival, frame, down ? DROP_LINK_DOWN : DROP_NO_NEIGHBOR);
}

bool route_look_up(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct neigh_queues *neigh_queues = arrival->worker->neigh_queues;
    struct qp *qp = frame_qp(frame);

    if (qp)
        qp->hop = NULL;
    if (qp && qp->path.fence && !arrival->releasing)
        return set_aside(arrival, frame, EGRESS_FENCED);
    if (UNLIKELY(neigh_queues && neigh_queues->frames)) {
        struct ip_address destination = route_destination(frame);

        if (neigh_queue_has_frames(neigh_queues, &destination))
            return set_aside(arrival, frame, EGRESS_HELD);
    }
    return route_afresh(arrival, frame);
}

/* Parsing again lets the common way keep its headers in registers. */
static struct headers headers_of(const struct rte_mbuf *frame)
{
    struct headers headers;

    parse_headers(frame_data(frame), frame->data_len, frame->pkt_len, &headers);
    return headers;
}

/* Among several next hops. */
static bool choose(struct arrival *arrival, struct rte_mbuf *frame, const struct route *route)
{
    const struct worker *worker = arrival->worker;
    const uint8_t *data = frame_data(frame);
    struct qp *qp = frame_qp(frame);
    struct headers headers = headers_of(frame);
    uint64_t hash = flow_hash(arrival, data, &headers);
    if (qp && route_has_live_member(arrival->tables, route)) {
        select_add(arrival, frame, &headers, route, hash);
        return await_placement(frame);
    }

    const struct hop *hop = route_hashed_hop(
        arrival->tables, route, hash, headers.roce ? worker->overflow_generation : ANY_GENERATION);
    return hop ? send_via(arrival, frame, hop) : dead_end(arrival, frame, route);
}

bool route_afresh(struct arrival *arrival, struct rte_mbuf *frame)
{
    const struct tables *tables = arrival->tables;
    struct qp *qp = frame_qp(frame);

    if (qp && qp->placing)
        return await_placement(frame);

    struct ip_address destination = route_destination(frame);
    const struct route *route = fib_lookup(tables->fib, destination.version, destination.bytes);
    if (!route)
        return dead_end(arrival, frame, route);

    const struct hop *hop = route_only_hop(tables, route, &destination);
    if (!hop)
        return choose(arrival, frame, route);
    if (qp && route->kind == ROUTE_GATEWAY) { /* which may have a choice later */
        struct headers headers = headers_of(frame);

        select_save_flow(arrival, frame, &headers);
    }
    if (qp)
        settle(arrival, qp, hop);
    return send_via(arrival, frame, hop);
}

unsigned route_place(struct arrival *arrival, struct rte_mbuf **frames, unsigned count)
{
    unsigned kept = 0;

    select_run(arrival);
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *frame = frames[i];

        if (meta_of(frame)->egress != EGRESS_UNPLACED ||
            (frame_qp(frame)->hop ? send_via(arrival, frame, frame_qp(frame)->hop)
                                  : set_aside(arrival, frame, EGRESS_FENCED)))
            frames[kept++] = frame;
    }
    for (unsigned i = 0; i < arrival->placement_count; i++)
        remember_hop(arrival, arrival->placements[i].qp, arrival->placements[i].qp->hop);
    return kept;
}
