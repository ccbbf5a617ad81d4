/* Changes to a QP's path state, which qp/qp_table.h draws. For the worker that receives the QP. */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/state.h"

/*
 * Saves in a frame's QP the header fields that a marker must copy, and returns them. A CNP's differ
 * from the data's, so they are kept only until the QP has another frame, which is then reviewed.
 */
struct flow_hdr qp_save_flow(const struct worker *worker, struct rte_mbuf *frame,
                             const struct headers *headers);
struct flow_hdr qp_flow_hdr(const struct qp *qp);

/* Returns the next hop to which the QP is pinned, if that is up; else null. */
const struct hop *pinned_hop(const struct tables *tables, const struct route *route,
                             const struct flow_hdr *qp);

/* Records the QP's path, and counts a move if it had another. */
void qp_take_path(struct qp *qp, const struct hop *hop, enum path_reason reason);

/* Invalidates every QP's cached next hop, and has every fence checked at the next poll. */
void paths_review_all(struct worker *worker);
