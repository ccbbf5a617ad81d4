/*
 * A copy of every worker's QPs, each with its place in the routing table. The caller owns the copy.
 * For the control thread.
 */
#pragma once

#include "control/show/show.h"

struct qp_snapshot {
    struct qp_view qp;
    unsigned worker;
    const struct route *route;   /* that now serves it, or null */
    const struct member *member; /* of `route`, if the QP's next hop is one */
    const struct hop *hop;
};

/* Sets the route, member and hop of a QP that has been read. */
void qp_snapshot_find_route(const struct fib *fib, struct qp_snapshot *found);

/* Null if memory ran out. Free it with free(). */
struct qp_snapshot *qp_snapshot_all(const struct show_context *show, size_t *count);
