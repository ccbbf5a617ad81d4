#include "dataplane/stats/buffer.h"

#include "dataplane/qos/buffer.h"
#include "dataplane/state.h"

struct pg_stats pg_stats_read(const struct sw *sw, unsigned port, unsigned group)
{
    struct pg_stats stats = {0};

    for (unsigned worker = 0; worker < sw->worker_count; worker++) {
        const struct rxq *rxq = sw->workers[worker].rxqs[port];

        if (!rxq)
            continue;

        const struct priority_group *part = &rxq->groups[group];
        for (int r = 0; r < RESOURCES; r++) {
            stats.held[r].reserved += READ_ONCE(part->held[r].reserved);
            stats.held[r].shared += READ_ONCE(part->held[r].shared);
            stats.held[r].headroom += READ_ONCE(part->held[r].headroom);
        }
        STAT_MAX(stats.shared_peak_cells, READ_ONCE(part->shared_peak_cells));
        stats.headroom_peak_cells += READ_ONCE(part->headroom_peak_cells);
        counters_add(&stats.counters, &rxq->counters.groups[group], sizeof(stats.counters));
    }
    STAT_MAX(stats.shared_peak_cells, stats.held[CELLS].shared);
    return stats;
}

struct pool_stats pool_stats_read(const struct sw *sw)
{
    struct pool_stats stats = {0};

    for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++) {
        for (int r = 0; r < RESOURCES; r++) {
            stats.shared[r] += READ_ONCE(each->use.shared[r]);
            STAT_MAX(stats.shared_peak[r], READ_ONCE(each->shared_peak[r]));
            STAT_MAX(stats.shared_peak[r], stats.shared[r]);
        }
        stats.headroom_cells += READ_ONCE(each->use.headroom_cells);
        STAT_MAX(stats.headroom_peak_cells, READ_ONCE(each->headroom_peak_cells));
        STAT_MAX(stats.headroom_peak_cells, stats.headroom_cells);
    }
    return stats;
}

int64_t pg_shared_limit(const struct sw *sw, unsigned port, unsigned group, uint64_t used_cells,
                        tick_t now)
{
    const struct tables *tables = sw->tables;
    const struct policy *policy = tables_policy(tables, POLICY_BUFFER);
    uint32_t free =
        (uint32_t)sub_floor(tables->profile->shared[CELLS], pool_stats_read(sw).shared[CELLS]);

    if (policy->state_bytes)
        return -1;

    struct share share = policy->share(
        &(struct policy_call){.settings = tables->config->policies[POLICY_BUFFER].settings,
                              .tables = tables,
                              .random = &(struct random){0},
                              .now = now},
        &(struct claimant){.port = port,
                           .group = group,
                           .alpha = tables->profile->ports[port].groups[group].alpha,
                           .used_cells = used_cells,
                           .free_cells = free});
    return (int64_t)min_u64(share_limit(share, free), used_cells + free);
}
