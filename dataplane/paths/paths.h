/*
 * A worker's state for path selection, and the helpers that the files of paths/ share. Only that
 * worker writes it.
 */
#pragma once

#include "dataplane/forecast/state.h"
#include "dataplane/paths/fence.h"
#include "dataplane/paths/other_traffic.h"
#include "dataplane/plan/reservation.h"
#include "dataplane/state.h"

/* The share of each link that probes, and echoes of other leaves' probes, may take together. */
#define PROBE_SHARE_PER_THOUSAND 7

/* One worker's moving average of the load that all workers offer to a port. */
struct load_meter {
    tick_t read_at;
    uint64_t offered_bytes;
    double load;
    /* Load that this worker's policy has claimed or given up, and that is not yet measured. */
    int64_t claimed; /* in SHARE_ONE; other workers read it and `claimed_at` */
    tick_t claimed_at;
};

struct paths {
    bool has_had_choice; /* some QP's route has had several next hops */
    struct fences fences;
    struct load_meter meters[MAX_PORTS];
    struct far_leaves leaves;
    struct forecast_state forecast;
    struct other_pair other_pairs[OTHER_PAIR_SLOTS];
    uint32_t changes_seen;   /* of the reservations */
    struct msg_ring demands; /* to PLAN_WORKER */
};

/* The least time from one round of probes on a route's links to the next. */
tick_t probe_gap(const struct tables *tables, const struct route *route, unsigned ip_version);

/* From best to worst. A QP uses only those of its route's paths that are in the best state. */
enum path_state {
    PATH_STATE_UP,
    PATH_STATE_DRAINED,
    PATH_STATE_DEAD,
    PATH_STATE_DOWN,
};

enum path_state path_state_of(const struct tables *tables, const struct far_leaf *leaf,
                              const struct hop *hop);
enum path_state best_path_state(const struct tables *tables, const struct placement *placement);

/* The time that an egress queue takes to drain, if it is not paused. */
static inline tick_t uplink_delay(const struct worker *worker, unsigned port, unsigned priority)
{
    const struct queue *queue = &worker->sw->ports[port].queues[priority];

    return pace_ticks(worker->tables->profile->ports[port].pace,
                      READ_ONCE(queue->bytes) +
                          (uint64_t)READ_ONCE(queue->frames) * ETH_OVERHEAD_BYTES);
}

static inline bool uplink_is_paused(const struct worker *worker, unsigned port, unsigned priority)
{
    return READ_ONCE(worker->sw->ports[port].obeyed[priority].until) > worker->now ||
           worker->tables->config->ports[port].blocked;
}
