/* Each worker's own counters, and the frames that wait in it. For the control thread. */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/switch.h"

struct worker_stats {
    struct worker_counters counters;
    uint64_t received_frames;
    uint64_t faulted_frames;      /* held back by injected faults */
    uint64_t neigh_queued_frames; /* waiting for ARP or ND */
    uint64_t qps;                 /* in its table now */
    bool cpu_tx_pending;          /* it has yet to take some of control's frames */
    tick_t cleared_at;
};

struct worker_stats worker_stats_read(const struct sw *sw, unsigned index);

/* Adds every worker of a switch to `total`, whose `cleared_at` becomes the latest. */
void worker_stats_add_all(const struct sw *sw, struct worker_stats *total);

static inline struct worker_stats worker_stats_total(const struct sw *sw)
{
    struct worker_stats total = {0};

    worker_stats_add_all(sw, &total);
    return total;
}
