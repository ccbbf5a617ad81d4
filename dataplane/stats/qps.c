#include "dataplane/stats/qps.h"

#include "dataplane/state.h"

struct qp_table_stats qp_table_stats_read(const struct sw *sw, unsigned worker)
{
    const struct worker *owner = &sw->workers[worker];

    return (struct qp_table_stats){owner->qps.capacity, READ_ONCE(owner->qps.touched),
                                   READ_ONCE(owner->cleared_at)};
}

bool qp_cursor_find(const struct sw *sw, struct qp_cursor *cursor)
{
    while (cursor->worker < sw->worker_count &&
           cursor->entry >= READ_ONCE(sw->workers[cursor->worker].qps.touched))
        *cursor = (struct qp_cursor){cursor->worker + 1, 0};
    return cursor->worker < sw->worker_count;
}

bool qp_stats_read(const struct sw *sw, struct qp_cursor at, struct qp_view *qp)
{
    return qp_table_read(&sw->workers[at.worker].qps, at.entry, sw->tables->clears, qp);
}

bool qp_stats_read_if_moved(const struct sw *sw, struct qp_cursor at, struct qp_view *qp)
{
    return READ_ONCE(sw->workers[at.worker].qps.entries[at.entry].path.moves) &&
           qp_stats_read(sw, at, qp);
}
