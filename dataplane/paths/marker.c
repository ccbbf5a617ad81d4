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
                                       qp->path.in_transit, &current.hopeless);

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
 * Last markers are repeated at most as often as their leaf may be probed. Otherwise the echoes for
 * many QPs could fill a slow link, come late, and so be asked for ever more.
 */
static bool may_repeat(const struct worker *worker, struct far_leaf *leaf)
{
    tick_t paid_until = max_u64(leaf->repeats_paid_until,
                                sub_floor(worker->now, worker->tables->config->qps.ageing));

    if (paid_until > worker->now)
        return false;
    leaf->repeats_paid_until = paid_until + leaf->interval;
    return true;
}

bool qp_may_expire(struct worker *worker, struct qp *qp)
{
    if (qp->path.fence || qp->path.reservation)
        return false;

    /* A switch that has never sought a path does not start for this. */
    bool seeks =
        worker->paths->leaves.sought ||
        (qp->path.reason != PATH_NO_CHOICE && tables_policy(worker->tables, POLICY_PATH)->probes);
    if (qp->path.flushed || !qp->path.noted || !seeks)
        return true;

    /*
     * In transit it outlasts its leaf's entry, whose markers keep it alive unless we pause them.
     * They may also be held up or lost, so where it had a choice it then sends its own.
     */
    if (qp->path.in_transit) {
        if (worker->rxqs[qp->path.ingress]->pausing >> qp_key_priority(qp->key) & 1)
            qp->path.moved_at = worker->now;
        if (worker->now - max_u64(qp->last_seen, qp->path.moved_at) <
            2 * worker->tables->config->qps.ageing)
            return false;
        if (qp->path.reason == PATH_NO_CHOICE)
            return true;
    }

    struct qp_route current = qp_route_of(worker, qp);
    if (!current.hop || current.hop->vlan || current.dead || current.hopeless)
        return true;
    if (current.leaf && !uplink_is_paused(worker, current.hop->port, current.flow_hdr.priority) &&
        (!qp->path.marker || may_repeat(worker, current.leaf))) {
        if (!qp->path.marker)
            marker_renumber(worker, qp);
        marker_send(worker, qp, &current);
    }
    return false;
}
