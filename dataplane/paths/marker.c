#include "dataplane/paths/marker.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

struct qp_route qp_route_of(struct worker *worker, const struct qp *qp)
{
    struct qp_route current = {.flow_hdr = qp_flow_hdr(qp)};
    const struct ip_address *to = &current.flow_hdr.destination;

    current.route = fib_lookup(worker->tables->fib, to->version, to->bytes);
    current.hop =
        current.route ? route_live_member(worker->tables, current.route, qp->hop_id) : NULL;
    if (current.hop) {
        current.leaf = far_leaves_find(worker, current.route, &current.flow_hdr,
                                       qp->path.in_transit, &current.no_leaf);

        const struct far_path *path = leaf_path(current.leaf, qp->hop_id);
        current.dead = path && path->dead;
    }
    return current;
}

void marker_send(struct worker *worker, const struct qp *qp, const struct qp_route *current)
{
    oam_send(worker, current->hop, &current->flow_hdr,
             &(struct oam_msg){.kind = OAM_MARKER,
                               .retrace = qp->path.in_transit,
                               .worker = (uint8_t)worker->index,
                               .origin = worker->sw->identity,
                               .subject = (uint32_t)(qp - worker->qps.entries),
                               .number = qp->path.marker,
                               .sent_at = worker->now});
}

void marker_renumber(struct worker *worker, struct qp *qp)
{
    struct fences *fences = &worker->paths->fences;

    if (!++fences->last_number)
        fences->last_number++;
    qp->path.marker = fences->last_number;
}

/*
 * A token bucket that limits repeated ageing markers to the leaf's probe rate. Without it, the
 * echoes for many QPs could fill a slow link, arrive late, and so cause ever more repeats.
 */
static bool may_repeat(const struct worker *worker, struct far_leaf *leaf)
{
    tick_t tokens_at =
        max_u64(leaf->marker_tokens_at, sub_floor(worker->now, worker->tables->config->qps.ageing));

    if (tokens_at > worker->now)
        return false;
    leaf->marker_tokens_at = tokens_at + leaf->interval;
    return true;
}

/*
 * Whether a QP that is forgotten might take another path at its next frame. A route with one next
 * hop may gain others. A transit switch always has several fabric ports, so they tell nothing
 * there.
 */
static bool may_have_choice(const struct worker *worker, const struct qp *qp)
{
    unsigned fabric_ports = 0;

    if (worker->paths->has_had_choice || qp->path.in_transit)
        return worker->paths->has_had_choice;
    for (unsigned port = 0; port < worker->port_count && fabric_ports < 2; port++)
        fabric_ports += interface_is_fabric(worker->tables, port);
    return fabric_ports > 1;
}

bool qp_may_expire(struct worker *worker, struct qp *qp)
{
    if (qp->path.fence)
        return false;
    if (qp->path.flushed || !qp->path.flow_saved)
        return true;

    /*
     * A transit switch keeps a QP for 2 x ageing, so that it expires after the source leaf's entry,
     * whose markers refresh it. The time restarts while we pause those markers. They can also be
     * delayed or lost, so a transit switch with a choice of paths then sends a marker of its own.
     */
    if (qp->path.in_transit) {
        if (worker->rxqs[qp->path.ingress]->pausing >> qp_key_priority(qp->key) & 1)
            qp->path.moved_at = worker->now;
        if (worker->now - max_u64(qp->last_seen, qp->path.moved_at) <
            2 * worker->tables->config->qps.ageing)
            return false;
    }
    if (!may_have_choice(worker, qp))
        return true;

    struct qp_route current = qp_route_of(worker, qp);
    if (!current.hop || current.dead || current.no_leaf)
        return true;
    if (!current.leaf)
        return false;
    current.leaf->used_at = worker->now;
    if (!uplink_is_paused(worker, hop_port(worker->tables, current.hop),
                          current.flow_hdr.priority) &&
        (!qp->path.marker || may_repeat(worker, current.leaf))) {
        if (!qp->path.marker)
            marker_renumber(worker, qp);
        marker_send(worker, qp, &current);
    }
    return false;
}
