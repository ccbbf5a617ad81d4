/*
 * Policies: how the buffer is shared, which frames are marked, and which path a QP takes.
 *
 * A policy is one file in policies/, which ends with POLICY_REGISTER. Workers call it once for a
 * burst, so it must not block, allocate, print or read a clock. The switch keeps its guarantees
 * whatever a policy answers, unless it calls itself `unordered`.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/l3/fib.h"
#include "dataplane/qos/buffer_profile.h"
#include "lib/random.h"

struct far_leaf;
struct reservation;
struct tables;
struct worker;

/* Given to every call. */
struct policy_call {
    const void *settings; /* from [policy NAME] */
    void *state;          /* this worker's own, zeroed at first, kept through changes */
    const struct tables *tables;
    struct random *random;
    tick_t now;
    struct worker *worker;
};

/* A user of shared buffer: a priority group at its ingress port, or a lossy egress queue. */
struct claimant {
    unsigned port;
    unsigned group; /* a priority, or FLOOD_GROUP */
    bool egress;
    uint64_t alpha; /* as configured for it, with ALPHA_SHIFT fractional bits */
    uint64_t used_cells;
    uint64_t free_cells;
};

/*
 * A claimant may use base_cells + alpha x the pool's free cells. The switch works that out again
 * for each frame, so a burst has the same limit as its frames would one by one.
 */
struct share {
    uint64_t base_cells;
    uint64_t alpha;
};

/*
 * Frames about to leave one queue, in order.
 *
 * `ramp` is normally the queue's configured ECN watermarks. During a forecast incast it is that
 * incast's ramp instead, whose minimum and maximum are raised while the queue drains
 * (forecast/incast_ecn.c). A policy that takes its thresholds from elsewhere does not follow
 * forecast incasts.
 */
struct departure {
    unsigned port;
    unsigned priority;
    const struct ramp *ramp; /* the ECN watermarks in force */
    uint64_t queue_bytes;    /* with these frames still in it */
    struct rte_mbuf *const *frames;
    unsigned count;
    uint32_t bytes; /* the total of `frames` */
};

/* A QP whose route has several paths, and which is new, has lost its path, or is due for review. */
struct placement {
    /* The policy's answer. `hop` is preset to `current`, or else to the ECMP choice. */
    const struct hop *hop;
    uint32_t review_frames; /* ask again after this many of its frames; 0 for never */
    bool book;              /* reserve a path, at the QP's rate (plan/reservation.h) */

    const struct hop *current;  /* the QP's present next hop; null if it has no usable one */
    bool may_move;              /* the far leaf is known, so a move can keep order */
    bool booked;                /* the QP has a reservation, which lasts while `book` is set */
    const struct hop *way_back; /* for a QP of ACKs: the reserved path of the data */
    bool in_transit;            /* the QP arrives from the fabric, not from a host */
    uint8_t priority;
    uint8_t failed_moves;   /* in a row */
    uint32_t frame_bytes;   /* of the frame that caused this call */
    uint64_t message_bytes; /* what is left of the message, or 0 if its length is unknown */
    bool starts_message;
    uint32_t moves;
    uint64_t ingress_bps;
    uint64_t flow_hash;   /* differs from switch to switch */
    tick_t since_ticks;   /* with `current`: the time since the last review */
    uint64_t since_bytes; /* with `current`: the bytes sent since the last review */
    tick_t settled_ticks; /* the time since the QP was placed, or last tried to move */
    tick_t round_trip;    /* to its far leaf; 0 if that is not known */

    struct qp *qp;
    const struct route *route;
    struct far_leaf *leaf;
    const struct far_leaf *likely_leaf; /* `leaf`, or for a new QP a guess at it */
    const struct hop *pinned;
    bool may_book;
    bool planned;                          /* its reservation is for an announced transfer */
    const struct reservation *reservation; /* its own, if one is active or asked for */

    uint64_t sent_bytes; /* by the QP so far */
    bool ends_write;     /* the frame is the last of a WRITE that has several */
    bool was_booked;     /* it has followed a reservation, now or earlier */
    bool is_delayed;     /* with `booked`: its path has a long queue all the same */

    /*
     * Also part of the answer: it will be the same until the QP's message ends, its reservation
     * changes or its uplink's queue grows. Up to 15 reviews in a row may then be skipped.
     */
    bool is_steady;
};

/* Loads are averaged over about the time that a link takes for this many bytes. */
#define PATH_LOAD_BYTES 65536.0

/* The state of one candidate path. */
struct path_view {
    const struct hop *hop;
    uint32_t weight; /* the next hop's weight in its route, from 1 */
    /* `near` is our own port, as it is now. `far` is the rest as last probed, or else zero. */
    struct {
        uint64_t bps; /* for `far`, of the last link before the far leaf */
        double load;  /* on that link, as a share of its speed */
        tick_t delay; /* in queues */
        bool paused;  /* by the switch at that link's other end */
    } near, far;
    double loss; /* the share of recent probes that were lost */
};

/*
 * Fills from 1 to MAX_NEXT_HOPS views, and returns their number. Paths that are drained, dead or
 * down are left out unless there is no better one.
 */
unsigned path_views(const struct policy_call *call, const struct placement *placement,
                    struct path_view *views);

/*
 * Adds expected load to a path in every worker's views, until it is measured. Negative removes it.
 */
void path_claim(const struct policy_call *call, const struct path_view *view, double bps);

struct policy {
    struct policy_schema schema;
    size_t (*state_bytes)(unsigned ports); /* or null */
    union {                                /* by schema.kind */
        struct share (*share)(const struct policy_call *call, const struct claimant *claimant);
        /* Returns a bit for each frame to mark. Only ECN-capable frames are then marked. */
        uint32_t (*mark)(const struct policy_call *call, const struct departure *departure);
        void (*place)(const struct policy_call *call, struct placement *placements, unsigned count);
    };
    bool probes;    /* a path policy that wants the far leaves found, and their paths probed */
    bool unordered; /* a path policy whose moves are immediate, and may reorder */
};

#define POLICY_REGISTER(policy)                                                                    \
    static const struct policy_schema *const policy##_entry                                        \
        __attribute__((used, section("rocesw_policies"))) = &(policy).schema

/* Every policy that is linked in. */
const struct policy_catalog *policy_catalog(void);

/*
 * Draws whether to mark or drop at this queue length: never up to the minimum, always past the
 * maximum.
 */
static inline bool ramp_hits(const struct ramp *ramp, uint64_t queue_bytes, struct random *random)
{
    if (queue_bytes <= ramp->min_bytes)
        return false;
    if (queue_bytes > ramp->max_bytes)
        return true;
    return random_unit(random) * (double)(int64_t)(ramp->max_bytes - ramp->min_bytes) <
           ramp->probability * (double)(int64_t)(queue_bytes - ramp->min_bytes);
}
