#include "dataplane/paths/oam_rx.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/oam_echo.h"
#include "dataplane/paths/paths.h"
#include "dataplane/plan/grant.h"
#include "dataplane/plan/request.h"
#include "dataplane/qos/handoff.h"

static const struct route *route_to(const struct tables *tables, const struct ip_address *address)
{
    return fib_lookup(tables->fib, address->version, address->bytes);
}

static bool is_own_echo(const struct sw *sw, const struct oam_msg *oam)
{
    return oam->echo && oam->origin == sw->identity && oam->worker < sw->worker_count;
}

static bool crosses_a_drain(const struct tables *tables, unsigned ingress,
                            const struct route *route)
{
    if (tables->config->ports[ingress].drain)
        return true;
    for (unsigned i = 0; route && i < route->member_count; i++)
        if (!hop_is_drained(tables, route->members[i].hop))
            return false;
    return route && route->member_count;
}

/*
 * An echo is addressed to a host, so its route may lead past a core switch that has asked for it.
 * Returns the next hop to that switch if it is a neighbour, and the route has others too.
 */
static const struct hop *hop_to_origin(const struct worker *worker, const struct route *route,
                                       const struct oam_msg *echo)
{
    const struct hop *found = NULL;
    bool may_miss = false;

    for (unsigned i = 0; echo->retrace && route && i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        const uint64_t id = READ_ONCE(worker->sw->ports[hop_port(worker->tables, hop)].neighbor_id);

        if (id != echo->origin)
            may_miss = true;
        else if (hop_is_up(worker->tables, hop))
            found = hop;
    }
    return may_miss && echo->origin && echo->hops + 1 < OAM_MOST_HOPS ? found : NULL;
}

enum oam_target oam_target_of(const struct worker *worker, struct rte_mbuf *frame)
{
    const struct tables *tables = worker->tables;
    struct flow_hdr flow_hdr;
    struct oam_msg oam;

    if (!oam_read(frame, &oam, &flow_hdr))
        return OAM_IN_TRANSIT;
    if (!frame_is_from_fabric(tables, frame))
        return OAM_FROM_HOST;

    const struct route *route = route_to(tables, &flow_hdr.destination);
    if (is_own_echo(worker->sw, &oam) || route_is_last_hop(tables, route))
        return OAM_FOR_US;
    if (oam.echo)
        return hop_to_origin(worker, route, &oam) ? OAM_FOR_US : OAM_IN_TRANSIT;

    uint64_t *neighbor = &worker->sw->ports[meta_of(frame)->ingress].neighbor_id;
    if (!oam.hops && READ_ONCE(*neighbor) != oam.origin)
        WRITE_ONCE(*neighbor, oam.origin);
    if (oam.kind == OAM_RESERVATION && grant_concerns_transit(&oam))
        return OAM_FOR_US;
    if ((oam.kind == OAM_PROBE || oam.kind == OAM_PING) &&
        crosses_a_drain(tables, meta_of(frame)->ingress, route))
        oam_note_drain(frame);
    return OAM_IN_TRANSIT;
}

/* Passes an OAM frame to a worker. If the handoff ring is full it is freed: its origin retries. */
static void pass_to(struct worker *worker, struct rte_mbuf *frame, unsigned receiver)
{
    STAT_ADD(ingress_counters_of(worker, frame)->consumed, 1);
    meta_of(frame)->group = CONTROL_GROUP;
    if (receiver == worker->index)
        oam_rx_deliver(worker, frame);
    else if (!handoff_post(worker, receiver, frame))
        worker_free(worker, frame);
}

/* A marker follows its QP's frames to the worker that owns their egress queue. */
static void take_marker(struct worker *worker, struct rte_mbuf *frame,
                        const struct ip_address *destination)
{
    const unsigned port = port_of_host(worker->tables, destination);

    /* The QP's frames may wait, be flooded or be split. */
    if (port == NO_PORT ||
        (worker->neigh_queues && neigh_queue_has_frames(worker->neigh_queues, destination))) {
        ingress_consume(worker, frame);
        return;
    }
    meta_of(frame)->egress = (uint8_t)port;
    pass_to(worker, frame, worker->sw->owners[port]);
}

void oam_rx(struct worker *worker, struct rte_mbuf *frame)
{
    const unsigned port = meta_of(frame)->ingress;
    struct flow_hdr flow_hdr;
    struct oam_msg oam;
    bool valid = oam_read(frame, &oam, &flow_hdr);

    assert(valid);
    (void)valid;
    if (is_own_echo(worker->sw, &oam)) {
        pass_to(worker, frame, oam.kind == OAM_RESERVATION ? PLAN_WORKER : oam.worker);
    } else if (oam.echo) {
        const struct route *route = route_to(worker->tables, &flow_hdr.destination);
        const struct hop *hop =
            route_is_last_hop(worker->tables, route) ? NULL : hop_to_origin(worker, route, &oam);

        ingress_consume(worker, frame);
        oam.hops++;
        if (hop)
            oam_send_urgent(worker, hop, flow_hdr, &oam);
    } else if (oam.kind == OAM_MARKER) {
        take_marker(worker, frame, &flow_hdr.destination);
    } else if (oam.kind == OAM_RESERVATION) {
        pass_to(worker, frame, PLAN_WORKER);
    } else {
        STAT_ADD(ingress_counters_of(worker, frame)->oam_msgs, 1);
        ingress_consume(worker, frame);
        oam_echo(worker, port, oam, &flow_hdr);
    }
}

void oam_rx_deliver(struct worker *worker, struct rte_mbuf *frame)
{
    const struct frame_meta meta = *meta_of(frame);
    struct flow_hdr flow_hdr;
    struct oam_msg oam;
    bool whole = oam_read(frame, &oam, &flow_hdr);

    worker_free(worker, frame);
    if (!whole)
        return;
    if (oam.echo && oam.kind == OAM_MARKER) {
        fence_rx_echo(worker, &oam);
    } else if (oam.echo && oam.kind == OAM_RESERVATION) {
        request_rx_echo(worker, meta.ingress, &oam);
    } else if (oam.kind == OAM_RESERVATION) {
        grant_rx_request(worker, meta.ingress, oam, flow_hdr);
    } else if (oam.echo) {
        far_leaves_rx_echo(worker, &oam, &flow_hdr);
    } else {
        const struct port_config *egress = &worker->tables->config->ports[meta.egress];

        oam.congested = worker->sw->ports[meta.egress].queues[meta.priority].bytes >
                        egress->priorities[meta.priority].ecn.min_bytes;
        oam_echo(worker, meta.ingress, oam, &flow_hdr);
    }
}
