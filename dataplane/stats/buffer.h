/* Use of the shared buffer, added up over the workers. For the control thread. */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/switch.h"

/* One priority group of one ingress port. */
struct pg_stats {
    struct occupancy held[RESOURCES];
    uint32_t shared_peak_cells;
    uint32_t headroom_peak_cells;
    struct pg_counters counters;
};

struct pool_stats {
    uint32_t shared[RESOURCES];
    uint32_t shared_peak[RESOURCES];
    uint32_t headroom_cells;
    uint32_t headroom_peak_cells;
};

struct pg_stats pg_stats_read(const struct sw *sw, unsigned port, unsigned group);
struct pool_stats pool_stats_read(const struct sw *sw);

/*
 * The most shared cells that the buffer policy would now allow a priority group which holds
 * `used_cells`. It is -1 under a policy with state, which only a worker may call.
 */
int64_t pg_shared_limit(const struct sw *sw, unsigned port, unsigned group, uint64_t used_cells,
                        tick_t now);
