#include "dataplane/paths/qp_path.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "lib/config/pins.h"

struct flow_hdr qp_save_flow(const struct worker *worker, struct rte_mbuf *frame,
                             const struct headers *headers)
{
    struct flow_hdr flow_hdr = flow_hdr_of(frame_data(frame), headers);
    struct qp *qp = frame_qp(frame);
    struct qp_path *path = &qp->path;
    bool is_cnp = frame_data(frame)[headers->l4 + UDP_BYTES + BTH_OPCODE] == OPCODE_CNP;

    flow_hdr.priority = meta_of(frame)->priority;
    if (!path->flow_saved) {
        path->moved_at = path->reviewed_at = worker->now;
        path->review_interval = qp->review_in;
        path->frames_left = 0;
    }
    path->only_cnps = is_cnp && (path->only_cnps || !path->flow_saved);
    path->flow_saved = true;
    if (is_cnp && !path->only_cnps) {
        flow_hdr = qp_flow_hdr(qp);
    } else {
        path->dscp = flow_hdr.dscp;
        path->source_port = flow_hdr.source_port;
        path->flow_label = flow_hdr.flow_label;
    }
    if (qp->generation == (path->only_cnps ? worker->qp_generation : ~worker->qp_generation))
        qp->generation = ~qp->generation;
    WRITE_ONCE(path->ingress, (uint8_t)meta_of(frame)->ingress);
    path->in_transit = frame_is_from_fabric(worker->tables, frame);
    return flow_hdr;
}

struct flow_hdr qp_flow_hdr(const struct qp *qp)
{
    struct qp_view view;

    qp_read_key(qp, qp->key.rest, &view);
    return (struct flow_hdr){
        view.source,          view.destination,    qp->path.dscp, (uint8_t)view.priority,
        qp->path.source_port, qp->path.flow_label, view.number};
}

void qp_take_path(struct qp *qp, const struct hop *hop, enum path_reason reason)
{
    bool moves = qp->hop_id && qp->hop_id != hop->id;

    if (qp->hop_id != hop->id) {
        WRITE_ONCE(qp->left_hop_id, qp->hop_id);
        WRITE_ONCE(qp->path.left_egress, qp->egress);
        WRITE_ONCE(qp->path.reason, (uint8_t)reason);
        WRITE_ONCE(qp->hop_id, hop->id);
    }
    if (!hop->vlan)
        WRITE_ONCE(qp->egress, hop->port);
    if (moves) /* last, so that control never sees the new count with the old path */
        __atomic_store_n(&qp->path.moves, qp->path.moves + 1, __ATOMIC_RELEASE);
}

void paths_review_all(struct worker *worker)
{
    worker->qp_generation++;
    if (worker->paths->fences.used)
        worker->fences_at = 0;
}

const struct hop *pinned_hop(const struct tables *tables, const struct route *route,
                             const struct flow_hdr *qp)
{
    const struct pin *pin = pin_find(tables->config, &qp->source, &qp->destination, qp->qp);

    for (unsigned i = 0; pin && i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        bool named = pin->next_hop.version ? !ip_compare(&hop->address, &pin->next_hop)
                                           : hop_known_port(tables, hop) == pin->port;

        if (named && hop_is_up(tables, hop))
            return hop;
    }
    return NULL;
}
