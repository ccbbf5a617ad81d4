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

/* Who wants shared buffer: a group at its ingress port, or a lossy queue at its egress port. */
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
 * for each frame, so a burst meets the same limit as its frames would one by one.
 */
struct share {
    uint64_t base_cells;
    uint64_t alpha;
};

/* Frames about to leave one queue, in order. */
struct departure {
    unsigned port;
    unsigned priority;
    const struct ramp *ramp; /* the queue's ECN watermarks */
    uint64_t queue_bytes;    /* with these frames still in it */
    struct rte_mbuf *const *frames;
    unsigned count;
    uint32_t bytes; /* theirs */
};

/* A QP whose route has a choice of paths: it is new, its path is gone, or it is due for a look. */
struct placement {
    /* The answer. It arrives as `current`, or else as the hashed choice. */
    const struct hop *hop;
    uint32_t review_frames; /* ask again after this many of its frames; 0 for never */
    bool book;              /* the rest of its message is worth a booking (paths/booking.h) */

    const struct hop *current; /* null if it has no path that it can stay on */
    bool may_move;             /* its far leaf is known, so a move can keep its order */
    bool booked;               /* it has a booking, which it keeps for as long as `book` is asked */
    const struct hop *way_back; /* if it only acknowledges: where that booked message comes in */
    bool in_transit;            /* it came from the fabric, not from a host */
    uint8_t priority;
    uint8_t failed_moves;   /* in a row */
    uint32_t frame_bytes;   /* of the frame at hand */
    uint64_t message_bytes; /* what is still to come of its message, or 0 if it has not said */
    bool starts_message;
    uint32_t moves;
    uint64_t ingress_bps;
    uint64_t flow_hash;   /* differs from switch to switch */
    tick_t since_ticks;   /* with `current`: since it was last asked about, */
    uint64_t since_bytes; /* what it has sent in that time, */
    tick_t settled_ticks; /* and how long ago it was placed, or last tried to move */
    tick_t round_trip;    /* to its far leaf; 0 if that is not known */

    struct qp *qp;
    const struct route *route;
    struct far_leaf *leaf;
    const struct far_leaf *likely_leaf; /* `leaf`, or for a new QP a guess at it */
    const struct hop *pinned;
    bool may_book;
    bool planned;
};

/* Loads are averaged over about the time that a link takes for this many bytes. */
#define PATH_LOAD_BYTES 65536.0

/* One way that a QP could go. */
struct path_view {
    const struct hop *hop;
    uint32_t weight; /* its route's, from 1 */
    /* `near` is our own port, as it is now. `far` is the rest as last probed, or else zero. */
    struct {
        uint64_t bps; /* for `far`, of the last link before the far leaf */
        double load;  /* on that link, as a share of its speed */
        tick_t delay; /* in queues */
        bool paused;  /* by the switch at that link's other end */
    } near, far;
    double loss; /* the share of recent probes that were lost */
};

/* Fills up to MAX_NEXT_HOPS views, at least one. Paths that are down, dead or drained are left out.
 */
unsigned path_views(const struct policy_call *call, const struct placement *placement,
                    struct path_view *views);

/* Has every worker's views count load that is about to come to a path, or, if negative, to go. */
void path_claim(const struct policy_call *call, const struct path_view *view, double bps);

struct policy {
    struct policy_schema schema;
    size_t (*state_bytes)(unsigned ports); /* or null */
    union {                                /* by schema.kind */
        struct share (*share)(const struct policy_call *call, const struct claimant *claimant);
        /* Returns a bit for each frame to mark. Those that are not ECN-capable are spared. */
        uint32_t (*mark)(const struct policy_call *call, const struct departure *departure);
        void (*place)(const struct policy_call *call, struct placement *placements, unsigned count);
    };
    bool probes;    /* a path policy that wants the far leaves found, and their paths probed */
    bool unordered; /* one whose moves are made at once, with no regard for order */
};

#define POLICY_REGISTER(policy)                                                                    \
    static const struct policy_schema *const policy##_entry                                        \
        __attribute__((used, section("rocesw_policies"))) = &(policy).schema

/* Every policy that is linked in. */
const struct policy_catalog *policy_catalog(void);

/* Whether a queue of this length is hit: never up to the minimum, always past the maximum. */
static inline bool ramp_hits(const struct ramp *ramp, uint64_t queue_bytes, struct random *random)
{
    if (queue_bytes <= ramp->min_bytes)
        return false;
    if (queue_bytes > ramp->max_bytes)
        return true;
    return random_unit(random) * (double)(int64_t)(ramp->max_bytes - ramp->min_bytes) <
           ramp->probability * (double)(int64_t)(queue_bytes - ramp->min_bytes);
}
