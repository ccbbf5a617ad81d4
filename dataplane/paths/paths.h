/* A worker's state for choosing and changing paths, and what the parts of that share. */
#pragma once

#include "dataplane/forecast/follow.h"
#include "dataplane/paths/fence.h"
#include "dataplane/paths/reservation.h"
#include "dataplane/state.h"

/* Of each link, for probes and the echoes of other leaves' probes together. */
#define SHARE_PER_THOUSAND 7

/* How busy a port has lately been, by what every worker has queued for it. */
struct load_meter {
    tick_t read_at;
    uint64_t offered_bytes;
    double load;
    /* Load that this worker put on the port, or took off, and that the meter had yet to see. */
    int64_t claimed; /* in SHARE_ONE; the other workers PEEK at these two */
    tick_t claimed_at;
};

struct paths {
    struct fences fences;
    struct load_meter meters[MAX_PORTS];
    struct reservations reservations;
    struct far_leaves leaves;
    struct forecast_state forecast;
};

/* The least time from one round of probes on a route's links to the next. */
tick_t probe_gap(const struct tables *tables, const struct route *route, unsigned ip_version);

/* How much of a last resort a path is. A QP takes only those that are the least so. */
enum path_state {
    PATH_STATE_UP,
    PATH_STATE_DRAINED,
    PATH_STATE_DEAD,
    PATH_STATE_DOWN,
};

enum path_state path_state_of(const struct tables *tables, const struct far_leaf *leaf,
                              const struct hop *hop);
enum path_state best_path_state(const struct tables *tables, const struct placement *placement);

/* How long what is queued takes to leave, if nothing holds it. */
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
