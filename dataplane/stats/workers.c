#include "dataplane/stats/workers.h"

#include "dataplane/state.h"

static void add_worker(const struct sw *sw, unsigned index, struct worker_stats *total)
{
    const struct worker *worker = &sw->workers[index];

    counters_add(&total->counters, &worker->counters, sizeof(total->counters));
    for (unsigned port = 0; port < sw->port_count; port++)
        if (worker->rxqs[port])
            total->received_frames += READ_ONCE(worker->rxqs[port]->counters.frames);
    total->faulted_frames += READ_ONCE(worker->faulted_frames);
    total->qps += READ_ONCE(worker->qps.live);
    total->cleared_at = max_u64(total->cleared_at, READ_ONCE(worker->cleared_at));
    if (sw->options.has_slow_path) {
        total->neigh_queued_frames += READ_ONCE(worker->neigh_queues->frames);
        total->cpu_tx_pending |= !msg_ring_is_empty(worker->cpu_tx);
    }
}

struct worker_stats worker_stats_read(const struct sw *sw, unsigned index)
{
    struct worker_stats stats = {0};

    add_worker(sw, index, &stats);
    return stats;
}

void worker_stats_add_all(const struct sw *sw, struct worker_stats *total)
{
    for (unsigned index = 0; index < sw->worker_count; index++)
        add_worker(sw, index, total);
}
