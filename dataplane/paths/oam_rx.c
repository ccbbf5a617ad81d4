#include "dataplane/paths/oam_rx.h"

#include "dataplane/l2/bridge.h"
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/oam_echo.h"
#include "dataplane/paths/paths.h"
#include "dataplane/qos/handoff.h"

static const struct route *route_to(const struct tables *tables, const struct ip_address *address)
{
    return fib_lookup(tables->fib, address->version, address->bytes);
}

static bool is_own_echo(const struct sw *sw, const struct oam_msg *oam)
{
    return oam->echo && oam->origin == sw->identity && oam->worker < sw->worker_count;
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
    return is_own_echo(worker->sw, &oam) ||
                   route_is_last_hop(tables, route_to(tables, &flow_hdr.destination))
               ? OAM_FOR_US
               : OAM_IN_TRANSIT;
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

/* The port by which a marker's QP leaves, or -1 if its frames may wait, be flooded or be split. */
static int marker_egress(const struct worker *worker, const struct ip_address *destination)
{
    const struct tables *tables = worker->tables;
    const struct route *route = route_to(tables, destination);
    const struct hop *hop = route ? route_only_hop(tables, route, destination) : NULL;

    if (!hop || (worker->neigh_queues && neigh_queue_has_frames(worker->neigh_queues, destination)))
        return -1;
    return hop->vlan ? bridge_find_port(worker->sw, tables->config, hop->macs, hop->vlan)
                     : hop->port;
}

/* A marker follows its QP's frames to the worker that owns their egress queue. */
static void take_marker(struct worker *worker, struct rte_mbuf *frame,
                        const struct ip_address *destination)
{
    int port = marker_egress(worker, destination);

    if (port < 0) {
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
        pass_to(worker, frame, oam.worker);
    } else if (oam.echo) {
        ingress_consume(worker, frame);
    } else if (oam.kind == OAM_MARKER) {
        take_marker(worker, frame, &flow_hdr.destination);
    } else if (oam.kind == OAM_RESERVATION) {
        pass_to(worker, frame, worker->sw->owners[port]);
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
        reservation_rx_echo(worker, &oam);
    } else if (oam.kind == OAM_RESERVATION) {
        reservation_rx_request(worker, meta.ingress, oam, &flow_hdr);
    } else if (oam.echo && oam.kind == OAM_TOPOLOGY_QUERY) {
        topology_query_rx_reply(worker, &oam);
    } else if (oam.echo) {
        far_leaves_rx_echo(worker, &oam, &flow_hdr);
    } else {
        const struct port_config *egress = &worker->tables->config->ports[meta.egress];

        oam.congested = worker->sw->ports[meta.egress].queues[meta.priority].bytes >
                        egress->priorities[meta.priority].ecn.min_bytes;
        oam_echo(worker, meta.ingress, oam, &flow_hdr);
    }
}
