#include "dataplane/paths/oam_rx.h"

#include "dataplane/l3/route.h"
#include "dataplane/paths/paths.h"
#include "dataplane/qos/handoff.h"

static const struct route *route_to(const struct tables *tables, const struct ip_address *address)
{
    return fib_lookup(tables->fib, address->version, address->bytes);
}

static void describe_port(const struct worker *worker, unsigned port, struct oam_msg *echo)
{
    const struct sw *sw = worker->sw;

    echo->port_bytes = echo->port_oam_msgs = 0;
    for (unsigned reader = 0; reader < sw->worker_count; reader++) {
        const struct rxq *rxq = sw->workers[reader].rxqs[port];

        if (rxq) {
            echo->port_bytes += (uint32_t)(READ_ONCE(rxq->counters.bytes) +
                                           READ_ONCE(rxq->counters.frames) * ETH_OVERHEAD_BYTES);
            echo->port_oam_msgs += (uint32_t)READ_ONCE(rxq->counters.oam_msgs);
        }
    }
    echo->port_mbps = (uint32_t)(port_bps(&worker->tables->profile->ports[port]) / MEGABIT);
    echo->pausing = READ_ONCE(sw->ports[port].pausing);
    echo->drained = worker->tables->config->ports[port].drain;
}

/*
 * An echo that retraces has its loss blamed on that path, and passes the switches that its signal
 * did. The others are spread over all ways back, so that one dead way cannot silence a live path.
 */
void oam_echo(struct worker *worker, unsigned port, struct oam_msg oam, const struct flow_hdr *came)
{
    const struct route *route = route_to(worker->tables, &came->source);
    uint64_t draw = random_u64(&worker->random);
    const struct hop *hop = NULL;

    if (!route || route->kind != ROUTE_GATEWAY)
        return;
    for (unsigned i = 0; oam.retrace && i < route->member_count; i++)
        if (route->members[i].hop->port == port && !route->members[i].hop->vlan)
            hop = route->members[i].hop;
    if (!hop)
        hop = route_hashed_hop(worker->tables, route, draw, ANY_GENERATION);
    if (!hop)
        return;

    struct flow_hdr back = {.source = came->destination,
                            .destination = came->source,
                            .dscp = came->dscp,
                            .source_port = any_source_port(draw)};
    flow_hdr_set_high_priority(worker, hop->port, &back);
    oam.echo = true;
    oam.leaf = worker->sw->identity;
    oam.received_at = worker->now;
    describe_port(worker, port, &oam);
    if (oam.kind == OAM_TOPOLOGY_QUERY)
        topology_query_fill_reply(worker, port, &came->destination, &oam);
    oam_send(worker, hop, &back, &oam);
}

/* It is dropped if the ring has no room to spare: its origin will ask again. */
static void pass_to(struct arrival *arrival, struct rte_mbuf *frame, unsigned worker)
{
    STAT_ADD(arrival->counters->consumed, 1);
    meta_of(frame)->group = CONTROL_GROUP;
    meta_of(frame)->ingress = (uint8_t)arrival->port;
    if (worker == arrival->worker->index)
        oam_rx_deliver(arrival->worker, frame);
    else if (!handoff_post(arrival->worker, worker, frame))
        worker_free(arrival->worker, frame);
}

enum oam_fate oam_rx_classify(struct arrival *arrival, struct rte_mbuf *frame)
{
    const struct tables *tables = arrival->tables;
    const struct sw *sw = arrival->worker->sw;
    struct flow_hdr flow_hdr;
    struct oam_msg oam;

    if (!oam_read(frame, &oam, &flow_hdr))
        return OAM_PASSES;
    if (!arrival_is_from_fabric(arrival, frame)) {
        arrival_drop(arrival, frame, DROP_STRAY_OAM);
        return OAM_TAKEN;
    }
    if (oam.echo && oam.origin == sw->identity && oam.worker < sw->worker_count) {
        pass_to(arrival, frame, oam.worker);
        return OAM_TAKEN;
    }
    if (!route_is_last_hop(tables, route_to(tables, &flow_hdr.destination)))
        return OAM_PASSES;
    if (!oam.echo && oam.kind == OAM_MARKER) {
        meta_of(frame)->egress = EGRESS_MARKER;
        arrival->irregular = true;
        return OAM_KEPT;
    }
    if (!oam.echo && oam.kind == OAM_RESERVATION) {
        pass_to(arrival, frame, sw->owners[arrival->port]);
        return OAM_TAKEN;
    }
    arrival_consume(arrival, frame);
    if (!oam.echo) {
        STAT_ADD(arrival->counters->oam_msgs, 1);
        oam_echo(arrival->worker, arrival->port, oam, &flow_hdr);
    }
    return OAM_TAKEN;
}

/* The port by which a marker's QP leaves, or -1 if its frames may wait, or be flooded, or split. */
static int exit_port(struct arrival *arrival, struct rte_mbuf *frame)
{
    const struct tables *tables = arrival->tables;
    struct ip_address destination = route_destination(frame);
    const struct route *route = route_to(tables, &destination);
    struct neigh_queues *neigh_queues = arrival->worker->neigh_queues;
    const struct hop *hop = route ? route_only_hop(tables, route, &destination) : NULL;

    if (!hop || (neigh_queues && neigh_queue_has_frames(neigh_queues, &destination)))
        return -1;
    return hop->vlan ? bridge_find_port(arrival->worker->sw, tables->config, hop->macs, hop->vlan)
                     : hop->port;
}

void oam_rx_marker(struct arrival *arrival, struct rte_mbuf *frame)
{
    int port = exit_port(arrival, frame);

    if (port < 0) {
        arrival_consume(arrival, frame);
        return;
    }
    meta_of(frame)->egress = (uint16_t)port;
    pass_to(arrival, frame, arrival->worker->sw->owners[port]);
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
        reservation_rx_echo(worker, &oam);
    } else if (oam.kind == OAM_RESERVATION) {
        reservation_rx_request(worker, meta.ingress, oam, &flow_hdr);
    } else if (oam.echo && oam.kind == OAM_TOPOLOGY_QUERY) {
        topology_query_rx_reply(worker, &oam);
    } else if (oam.echo) {
        far_leaves_rx_echo(worker, &oam, &flow_hdr);
    } else {
        const struct port_config *exit = &worker->tables->config->ports[meta.egress];

        oam.congested = worker->sw->ports[meta.egress].queues[meta.priority].bytes >
                        exit->priorities[meta.priority].ecn.min_bytes;
        oam_echo(worker, meta.ingress, oam, &flow_hdr);
    }
}
