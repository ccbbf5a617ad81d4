/*
 * Markers: OAM frames that follow a QP's last frame along its path, and whose echo shows that the
 * path holds none of the QP's frames. They keep order across moves and ageing. For the worker that
 * receives the QP.
 */
#pragma once

#include "dataplane/paths/far_leaf.h"
#include "dataplane/state.h"

/* A QP's present path. Each pointer may be null. */
struct qp_route {
    struct flow_hdr flow_hdr;
    const struct route *route;
    const struct hop *hop;
    struct far_leaf *leaf;
    bool no_leaf; /* no leaf answers for its destination */
    bool dead;
};

/* If the QP's far leaf is not known, this starts a search for it. */
struct qp_route qp_route_of(struct worker *worker, const struct qp *qp);

/* Gives the QP a new marker number, so that echoes of its earlier markers are ignored. */
void marker_renumber(struct worker *worker, struct qp *qp);
void marker_send(struct worker *worker, const struct qp *qp, const struct qp_route *current);

/* Whether a silent QP may be removed. Sends a marker if its frames may still be in the fabric. */
bool qp_may_expire(struct worker *worker, struct qp *qp);
