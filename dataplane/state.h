/*
 * The run-time state of a switch and its workers. This header is private to the dataplane: other
 * code drives a switch through switch.h, and reads it through stats/.
 *
 * Each struct names the thread that writes it. Other threads may only read, with READ_ONCE. The
 * exceptions are:
 *
 * - A QP's `marks` is counted by the owner of its egress port, and reset by the QP's own worker.
 * - A port's `neighbor_id` is written by any worker that reads the port.
 * - Every worker learns into the FDB, and control ages it, by compare-and-swap (l2/fdb.h).
 * - Workers share one atomic word in each fault, tracer and recorder (inspect/), and a trace record
 *   is written by whichever worker has its frame.
 */
#pragma once

#include "dataplane/cpu/punt.h"
#include "dataplane/l2/fdb.h"
#include "dataplane/l2/loop_guard.h"
#include "dataplane/l3/neigh_queue.h"
#include "dataplane/portset.h"
#include "dataplane/qos/cable.h"
#include "dataplane/qos/fifo.h"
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
    uint32_t chip_headroom_cells; /* headroom in use beyond the software headroom */
    uint32_t shared_peak_cells;
    uint32_t headroom_peak_cells;
};

/* One receive queue of a port. Written by the worker that reads it. */
struct rxq {
    _Alignas(CACHE_LINE) uint8_t pausing; /* priorities for which it wants XOFF */
    tick_t headroom_at;                   /* when a frame last went to headroom */
    tick_t headroom_before;               /* and the time before that */
    struct ingress_counters counters;
    struct priority_group groups[GROUPS];
    struct loop_guard loop_guard;
};

/* An egress queue. Written by the port's owner. */
struct queue {
    uint64_t bytes;
    uint32_t cells;
    uint32_t frames;
    uint32_t departures; /* wraps */
    int32_t deficit_bytes;
    uint32_t pg_id;          /* of the frame that found it empty */
    bool is_one_run;         /* all its frames have that `pg_id` */
    uint16_t unmarked_share; /* of its latest bytes, those that are never marked; in LINK_ONE */
    uint64_t spared_bytes;   /* that marking leaves out of `bytes` */
    tick_t changed_at;
    double byte_ticks; /* `bytes` integrated up to changed_at, since the last clear */
    struct frame_fifo fifo;
};

/* When a pause ends, and the total time paused up to that end. */
struct pause_timer {
    tick_t until;
    tick_t total;
};

/* A port's transmit side. Written by the worker that owns it. */
struct port {
    _Alignas(CACHE_LINE) uint8_t backlog; /* priorities whose queue is not empty */
    uint8_t paused;                       /* XOFF from the peer; a bit may outlive its timer */
    uint8_t pausing;                      /* priorities for which we last sent XOFF */
    uint8_t lapsed;                       /* priorities whose XOFF may not have held the peer */
    uint8_t yielding;    /* priorities that are paused just now, for another job's turn */
    uint8_t turn;        /* the priority that DWRR is serving */
    bool sending;        /* since it last sent, only the shaper has delayed it */
    bool is_behind;      /* the peer's XOFF may be unread: see round.h */
    bool ring_is_full;   /* the peer's: it took less than it was last offered */
    bool renewed_early;  /* in this pause */
    tick_t free_at;      /* the end of the last frame, at the port's speed */
    tick_t wire_free_at; /* and at the wire's, if `tx_backlog` bounds it */
    tick_t refresh_at;
    tick_t pfc_sent_at;
    tick_t short_refresh; /* if the peer has shown that it resumes early: the time between XOFFs */
    uint64_t offered_bytes; /* to its queues, as on the wire; never cleared */
    struct queue queues[PRIORITIES];
    struct egress_counters counters;
    struct pause_timer obeyed[PRIORITIES];
    struct pause_timer imposed[PRIORITIES];
    tick_t last_xoff[PRIORITIES];                 /* when XOFF was last received */
    tick_t histograms[PRIORITIES][QUEUE_BUCKETS]; /* of each queue's length; never cleared */
    tick_t yield_until;                           /* when `yielding` next changes */
    uint64_t neighbor_id; /* of the rocesw at the link's other end, from its OAM frames; or 0 */
    uint64_t pausing_mac; /* the source of the last PFC frame received, as mac_word; or 0 */
    struct cable cable;
};

/* A worker's use of the shared pools. */
struct pool_use {
    _Alignas(CACHE_LINE) uint32_t shared[RESOURCES];
    uint32_t headroom_cells; /* excluding software headroom */
};

/* A buffer charge: cells in the low half, descriptors in the high. Totals may wrap. */
typedef uint64_t charge_t;

/* Running totals of the charges that a handoff's receiver has released for the sender's rxq. */
struct released_charges {
    _Alignas(CACHE_LINE) charge_t groups[GROUPS];
};

/* The ring from one worker to another, and the buffer charges that come back. */
struct handoff {
    _Alignas(CACHE_LINE) struct rte_mbuf **ring; /* null from a worker to itself */
    uint32_t ring_frames;
    unsigned ports_owned; /* by the receiver: the most copies that one frame can become */
    struct released_charges *collected, *returned; /* by port; the sender's, and the receiver's */
    /* Written by the sender of frames. The receiver reads only `tail`. */
    _Alignas(CACHE_LINE) uint32_t staged_to;
    uint32_t head_seen;
    uint64_t sent; /* data frames */
    uint64_t collected_returns;
    _Alignas(CACHE_LINE) uint32_t tail;
    /* Written by the receiver. The sender reads `head` only when the ring seems to lack room. */
    _Alignas(CACHE_LINE) uint32_t head;
    uint32_t tail_seen;
    uint64_t taken;
    _Alignas(CACHE_LINE) uint64_t returns;
};

/* One forwarding thread's state. Written by that thread. */
struct worker {
    _Alignas(CACHE_LINE) struct sw *sw;
    const struct tables *tables;
    unsigned index;
    unsigned port_count;     /* as in its tables */
    bool instrumented;       /* its tables have instruments, or it has emulated cables */
    uint32_t faulted_frames; /* frames that faults are holding */
    tick_t now;
    uint64_t progress;
    uint64_t bytes_since_poll; /* received, as on the wire */
    bool wants_poll;           /* a full burst or a PFC frame is ready to be sent */
    tick_t awake_until;        /* a port that cannot make up lost time has frames due until then */
    struct random random;
    struct rxq **rxqs;        /* by port; null where it does not read */
    struct handoff *handoffs; /* to each worker; null if it is alone */
    struct qp_table qps;
    struct punt_rings *punts; /* these three are null without has_slow_path */
    struct msg_ring *cpu_tx;
    struct neigh_queues *neigh_queues;
    struct paths *paths;
    uint32_t qp_generation; /* incremented to invalidate every QP's cached next hop */
    unsigned oam_port;      /* the port of its first rxq, to which its OAM frames are charged */
    tick_t fences_at;
    tick_t probes_at;
    tick_t announce_at;
    tick_t plan_at;
    tick_t yield_at;

    uint32_t others_shared[RESOURCES];
    uint32_t others_headroom_cells;
    uint32_t shared_peak[RESOURCES];
    uint32_t headroom_peak_cells;
    bool freed; /* buffer has been released since the last XON check */

    struct portset pausing;         /* ports whose rxq on this worker wants XOFF */
    struct portset multi_rxq_ports; /* its ports that other workers also read */
    struct portset cables;          /* its ports whose emulated cables hold frames */
    struct portset waiting;         /* its ports that have a time in `wake_at` */
    tick_t *wake_at;                /* by port */

    uint32_t sweep_entry;
    tick_t sweep_at;
    tick_t overflow_until; /* `ageing` after a frame last found the QP table full; or 0 */

    struct worker_counters counters;
    struct frame_totals removed_ports; /* what ports had counted when others took their indexes */
    int64_t carried;                   /* its count of the frames in the switch at the last clear */
    tick_t cleared_at;
    uint32_t generation; /* of `tables`; tells control when an RCU grace period has ended */
    struct pool_use use;
    struct pool_use published_use; /* that other workers read once a burst: see buffer_publish */
};

/* A switch. Written by the control thread. */
struct sw {
    struct tables *tables;
    struct sw_options options;
    uint64_t hash_seed;
    uint64_t identity;      /* this switch's id in OAM frames; never 0 */
    unsigned port_count;    /* with the vacant ones; it never falls */
    unsigned port_capacity; /* of every array by port */
    unsigned worker_count;
    struct port *ports;
    uint8_t *owners; /* by port */
    struct worker *workers;
    struct fdb fdb;
    struct reservations *reservations; /* written by PLAN_WORKER */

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

static inline void worker_update_instrumented(struct worker *worker)
{
    worker->instrumented = instruments_any(&worker->tables->instruments) ||
                           worker->tables->has_cables || !portset_is_empty(&worker->cables);
}

/* Has the worker serve one of its ports in its next poll. */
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
