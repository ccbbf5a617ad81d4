#include "control/show/qp_snapshot.h"

#include "dataplane/stats/qps.h"
#include "dataplane/stats/switch_info.h"
#include <stdlib.h>

void qp_snapshot_find_route(const struct fib *fib, struct qp_snapshot *found)
{
    const struct ip_address *destination = &found->qp.destination;
    const struct route *route = fib_lookup(fib, destination->version, destination->bytes);

    found->route = route;
    found->member = route ? route_member(route, found->qp.hop_id) : NULL;
    found->hop = found->member ? found->member->hop : NULL;
    if (route && route->kind == ROUTE_CONNECTED && found->qp.hop_id)
        found->hop = fib_hop(fib, destination, route->paths[0].interface);
}

struct qp_snapshot *qp_snapshot_all(const struct show_context *show, size_t *count)
{
    uint32_t touched[MAX_WORKERS];
    unsigned workers = sw_worker_count(show->sw);
    size_t most = 1;

    for (unsigned worker = 0; worker < workers; worker++) {
        touched[worker] = qp_table_stats_read(show->sw, worker).touched;
        most += touched[worker];
    }

    struct qp_snapshot *found = calloc(most, sizeof(*found));
    *count = 0;
    for (unsigned worker = 0; found && worker < workers; worker++) {
        for (uint32_t n = 0; n < touched[worker]; n++) {
            struct qp_snapshot *next = &found[*count];

            if (!qp_stats_read(show->sw, (struct qp_cursor){worker, n}, &next->qp))
                continue;
            next->worker = worker;
            qp_snapshot_find_route(show->tables->fib, next);
            ++*count;
        }
    }
    return found;
}
