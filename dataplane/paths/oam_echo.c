#include "dataplane/paths/oam_echo.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"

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
    if (!echo->has_loads) /* those are of the link that is reserved, which may be another */
        echo->port_mbps = (uint32_t)(port_bps(&worker->tables->profile->ports[port]) / MEGABIT);
    echo->pausing = READ_ONCE(sw->ports[port].pausing);
    echo->drained |= worker->tables->config->ports[port].drain;
}

/*
 * A retracing echo leaves by the request's ingress port, so that its loss counts against that path
 * and it passes the same switches. Other echoes are hashed at random over the return paths, so that
 * one dead return path cannot make a live path look dead.
 */
void oam_echo(struct worker *worker, unsigned port, struct oam_msg oam,
              const struct flow_hdr *request_hdr)
{
    const struct route *route =
        fib_lookup(worker->tables->fib, request_hdr->source.version, request_hdr->source.bytes);
    uint64_t draw = random_u64(&worker->random);
    const struct hop *hop = NULL;

    if (!route || route->kind != ROUTE_GATEWAY)
        return;
    for (unsigned i = 0; oam.retrace && i < route->member_count; i++)
        if (hop_known_port(worker->tables, route->members[i].hop) == port)
            hop = route->members[i].hop;
    if (!hop)
        hop = route_hashed_hop(worker->tables, route, draw, AVOID_DRAINED);
    if (!hop)
        return;

    struct flow_hdr back = {.source = request_hdr->destination,
                            .destination = request_hdr->source,
                            .dscp = request_hdr->dscp,
                            .source_port = any_source_port(draw)};
    oam.echo = true;
    oam.hops = 0;
    oam.leaf = worker->sw->identity;
    oam.received_at = worker->now;
    if (oam.kind == OAM_TOPOLOGY_QUERY) { /* no plan and no uplinks, and the host's speed */
        oam.sent_at = 0;
        oam.received_at = link_speed_mbps(
            worker->tables, port_of_host(worker->tables, &request_hdr->destination) % NO_PORT);
    } else {
        describe_port(worker, port, &oam);
    }
    oam_send_urgent(worker, hop, back, &oam);
}
