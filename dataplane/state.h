/*
 * A switch's changing state. Each struct names its one writer; other threads may only PEEK.
 * Drivers need only switch.h.
 */
#pragma once

#include "dataplane/cpu/punt.h"
#include "dataplane/l2/fdb.h"
#include "dataplane/l3/neigh_queue.h"
#include "dataplane/portset.h"
#include "dataplane/qp/qp_table.h"
#include "dataplane/switch.h"
#include "dataplane/tables.h"
#include "lib/histogram.h"

_Static_assert(MAX_PORTS <= UINT8_MAX + 1, "a frame's metadata holds a port in a byte");

/*
 * The most waiting frames that one poll releases from fences, from neighbour queues or from faults.
 * It exceeds what a worker reads between two polls, so that those queues always drain.
 */
#define RELEASES_PER_POLL 256

struct priority_group {
    struct occupancy held[RESOURCES];
    uint32_t chip_headroom_cells; /* of its headroom, what is past software's part */
    uint32_t shared_peak_cells;
    uint32_t headroom_peak_cells;
};

/* One receive queue of a port. Written by the worker that reads it. */
struct rxq {
    _Alignas(CACHE_LINE) uint8_t pausing; /* priorities for which it wants the peer stopped */
    struct ingress_counters counters;
    struct priority_group groups[GROUPS];
};

/* Frames linked through their notes. */
struct queue {
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    uint64_t bytes;
    uint32_t cells;
    uint32_t frames;
    uint32_t departures; /* wraps */
    int32_t deficit_bytes;
    bool is_one_run; /* its frames are all of one priority group, and none needs padding */
    tick_t changed_at;
    double byte_ticks; /* `bytes` integrated up to changed_at, since the last clear */
};

/* A pause's end, and the time paused so far, counting up to that end. */
struct pause_timer {
    tick_t until;
    tick_t total;
};

/* A port's transmit side. Written by the worker that owns it. */
struct port {
    _Alignas(CACHE_LINE) uint8_t backlog; /* priorities whose queue is not empty */
    uint8_t paused;                       /* by the peer; a bit may outlive its timer */
    uint8_t pausing;                      /* what the peer was last told */
    uint8_t lapsed;                       /* of those, what it was free to send for a while */
    uint8_t turn;                         /* in the round robin */
    bool sending;                         /* only the shaper has held it back since it last sent */
    tick_t free_at;                       /* the end of the last frame, at the port's speed */
    tick_t refresh_at;
    uint64_t offered_bytes; /* to its queues, as on the wire; never cleared */
    struct queue queues[PRIORITIES];
    struct egress_counters counters;
    struct pause_timer obeyed[PRIORITIES];
    struct pause_timer imposed[PRIORITIES];
    tick_t last_xoff[PRIORITIES];                 /* received */
    tick_t histograms[PRIORITIES][QUEUE_BUCKETS]; /* of each queue's length; never cleared */
};

/* A worker's part of the pools. The others read it once a burst, so it has a line to itself. */
struct pool_use {
    _Alignas(CACHE_LINE) uint32_t shared[RESOURCES];
    uint32_t headroom_cells; /* of the chip's, not of software's */
};

/* Cells in the low half and descriptors in the high. Running totals wrap, their differences not. */
typedef uint64_t charge_t;

/* What one worker has sent of another's lane, in running totals. */
struct released_charges {
    _Alignas(CACHE_LINE) charge_t groups[GROUPS];
};

/* One direction between two workers. */
struct handoff {
    _Alignas(CACHE_LINE) struct rte_ring *ring;
    unsigned ports_owned; /* by the receiver: the most copies that one frame can become */
    /* Written by the sender of frames. */
    _Alignas(CACHE_LINE) unsigned staged;
    uint64_t sent; /* data frames */
    struct rte_mbuf *stage[BURST];
    struct released_charges *collected; /* by port */
    uint64_t collected_returns;
    /* Written by the receiver. */
    _Alignas(CACHE_LINE) struct released_charges *returned; /* by port */
    uint64_t returns;
    uint64_t taken;
};

struct worker {
    _Alignas(CACHE_LINE) struct sw *sw;
    const struct tables *tables;
    unsigned index;
    unsigned port_count;
    bool instrumented;       /* its tables have instruments */
    uint32_t faulted_frames; /* wait in faults */
    tick_t now;
    uint64_t progress;
    uint64_t bytes_since_poll; /* received, as on the wire */
    bool wants_poll;           /* a full burst or a PFC frame is ready to be sent */
    struct random random;
    struct rxq **rxqs;        /* by port; null where it does not read */
    struct handoff *handoffs; /* to each worker; null if it is alone */
    struct qp_table qps;
    struct punt_rings *punts; /* these three are null unless the switch talks */
    struct msg_ring *cpu_tx;
    struct neigh_queues *neigh_queues;
    struct paths *paths;
    uint32_t qp_generation; /* QPs that have another are routed afresh */
    unsigned oam_port;      /* its first lane, which is charged for its signals */
    tick_t fences_at;
    tick_t probes_at;
    tick_t queries_at;

    uint32_t others_shared[RESOURCES];
    uint32_t others_headroom_cells;
    uint32_t shared_peak[RESOURCES];
    uint32_t headroom_peak_cells;
    bool freed; /* since paused groups were last looked at */

    struct portset pausing; /* its lanes that want a pause */
    struct portset spread;  /* its ports that others read too */
    struct portset waiting; /* its ports that have a time in `wake_at` */
    tick_t *wake_at;        /* by port */

    uint32_t sweep_entry;
    tick_t sweep_at;
    tick_t overflowed_at;  /* when a frame last found the table full */
    tick_t overflow_until; /* until then, untracked QPs may have frames in flight */
    uint32_t overflow_generation;

    struct worker_counters counters;
    int64_t carried; /* its share of the frames that were queued at the last clear */
    tick_t cleared_at;
    uint32_t generation; /* of `tables`, for control */
    struct pool_use use;
};

/* Written by control. */
struct sw {
    struct tables *tables;
    struct sw_options options;
    uint64_t hash_seed;
    uint64_t identity; /* in signals; never 0 */
    unsigned port_count;
    unsigned worker_count;
    struct port *ports;
    uint8_t *owners; /* by port */
    struct worker *workers;
    struct fdb fdb;

    struct kernel_routes *kernel; /* or null */
    struct port_device_info *facts;
    bool *links;
    void **policy_states; /* in the catalog's order; null until the policy is first chosen */
    tick_t fdb_aged_at;
};

static inline charge_t charge_of(uint32_t cells, uint32_t descriptors)
{
    return cells | (charge_t)descriptors << 32;
}

static inline uint32_t charge_part(charge_t charge, enum resource resource)
{
    return (uint32_t)(charge >> 32 * resource);
}

/* Has the worker look at one of its ports in its next poll. */
static inline void worker_wake(struct worker *worker, unsigned port)
{
    worker->wake_at[port] = 0;
    portset_add(&worker->waiting, port);
}

/* Frees a frame whose drop has been counted at `port`. */
static inline void worker_drop(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                               enum drop_reason reason)
{
    const struct sw_io *io = &worker->sw->options.io;

    if (UNLIKELY(worker->instrumented))
        instruments_frame_end(worker, port, frame, reason);
    io->free(io->context, frame);
}

/* Frees a frame that was not dropped. */
static inline void worker_free(const struct worker *worker, struct rte_mbuf *frame)
{
    worker_drop(worker, 0, frame, DROP_NONE);
}

/* The next three take a frame that this worker received. */

static inline struct ingress_counters *ingress_counters_of(const struct worker *worker,
                                                           struct rte_mbuf *frame)
{
    return &worker->rxqs[meta_of(frame)->ingress]->counters;
}

static inline void ingress_drop(const struct worker *worker, struct rte_mbuf *frame,
                                enum drop_reason reason)
{
    STAT_ADD(ingress_counters_of(worker, frame)->drops[reason], 1);
    worker_drop(worker, meta_of(frame)->ingress, frame, reason);
}

static inline void ingress_consume(const struct worker *worker, struct rte_mbuf *frame)
{
    STAT_ADD(ingress_counters_of(worker, frame)->consumed, 1);
    worker_free(worker, frame);
}

static inline unsigned worker_transmit(struct worker *worker, unsigned port,
                                       struct rte_mbuf **frames, unsigned count)
{
    const struct sw_io *io = &worker->sw->options.io;

    if (UNLIKELY(worker->instrumented))
        return instruments_transmit(worker, port, frames, count);
    return io->transmit(io->context, worker->index, port, frames, count);
}

static inline struct policy_call policy_call_for(struct worker *worker, enum policy_kind kind)
{
    const struct tables *tables = worker->tables;
    char *states = tables->policy_states[kind];

    return (struct policy_call){
        .settings = tables->config->policies[kind].settings,
        .state = states ? states + worker->index * tables->policy_strides[kind] : NULL,
        .tables = tables,
        .random = &worker->random,
        .now = worker->now,
        .worker = worker,
    };
}
