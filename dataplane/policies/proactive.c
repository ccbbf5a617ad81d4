/*
 * Places each QP on the path where its next bytes would arrive soonest, by the whole path's metrics
 * and the load of recent placements. A long QP is reviewed as it runs, and moved if the gain
 * exceeds the cost.
 */
#include <math.h>

#include "dataplane/policy.h"

struct proactive_settings {
    bool move;
    double margin;
    uint64_t reservation_bytes;
};

static const struct setting settings[] = {
    {"move", SETTING_BOOL, offsetof(struct proactive_settings, move), "yes", .flags = SETTING_LIVE,
     .help = "Whether a long QP reserves a path, or moves to a better one; otherwise it stays"},
    {"margin", SETTING_RATIO, offsetof(struct proactive_settings, margin), "1/4", "0", "16",
     .flags = SETTING_LIVE,
     .help = "By how much its path must be worse than the best for it to move"},
    {"book", SETTING_BYTES, offsetof(struct proactive_settings, reservation_bytes), "256KB", "64KB",
     "4GiB", .flags = SETTING_LIVE | SETTING_TAKES_NONE,
     .help = "A busy QP reserves a path once it has sent this much, or starts a WRITE that takes "
             "it there"},
    {0},
};

#define PLACING_BYTES 262144.0 /* the most bytes for which a new QP's paths are compared */
#define MOVING_BYTES 4194304.0 /* the most bytes over which a move must gain */
#define UNANNOUNCED_BYTES 65536.0
#define FULL_LOAD 0.95
#define REVIEW_BYTES 32768
#define SHORT_FRAME_BYTES 1024
#define SHORT_REVIEW_FRAMES 1024
#define SLOW_QP_DIVISOR 128 /* a QP under 1/128 of its port's speed gains little from a move */
#define BUSY_QP_DIVISOR 64
#define SLOW_QP_FRAMES 4 /* the fewest frames from which a QP's rate is estimated */
#define MIN_SHORT_REVIEW_FRAMES 32
#define LOSS_PENALTY 50.0 /* go-back-N sends about a window again for each frame lost */
#define MOST_DOUBLINGS 10 /* of the hold-down time between two moves */
#define MOVE_JITTER 2     /* the mean random delay before a move, in fence times */

/* The traffic that a QP is expected to send. */
struct demand {
    double bytes;
    double bps; /* its recent rate, if it has a path */
};

static double ticks_of(double bytes, uint64_t bps)
{
    return bytes * 8 * TICKS_PER_S / (double)(int64_t)bps;
}

/* Returns the rate that a load meter would show for a burst of so many bytes. */
static double burst_bps(const struct placement *placement, double bytes)
{
    return (double)placement->ingress_bps * fmin(bytes / PATH_LOAD_BYTES, 1);
}

/*
 * Returns the time to send `bytes` on a link, counting each unit of other load as one competing
 * flow. On a saturated link the QP gets only its `own` load, so the other load is also taken
 * relative to that.
 */
static double link_time(double bytes, uint64_t bps, double load, double own)
{
    double others = fmax(load - own, 0);

    if (own > 0 && load >= FULL_LOAD)
        others = fmax(others, fmin(others / own, 1));
    return ticks_of(bytes, bps) * (1 + others);
}

/*
 * Returns a path's cost, as a time. The slower of its first and last links counts in full, and the
 * other by half.
 */
static double cost_of(const struct placement *placement, const struct path_view *view,
                      struct demand demand)
{
    bool is_current = placement->current && view->hop == placement->current;
    double own_bps = is_current ? demand.bps : 0;
    uint64_t far_bps = view->far.bps ? view->far.bps : view->near.bps;
    double own_near = own_bps / (double)view->near.bps, own_far = own_bps / (double)far_bps;
    double near = link_time(demand.bytes, view->near.bps, view->near.load, own_near);
    double far = link_time(demand.bytes, far_bps, view->far.load, own_far);
    /* A queue that the QP has built itself would follow it to any path. */
    double waiting = (double)view->near.delay * fmax(1 - own_near, 0) +
                     (double)view->far.delay * fmax(1 - own_far, 0);

    if (view->near.paused && !is_current)
        waiting += ticks_of(PLACING_BYTES, view->near.bps);
    return (waiting + fmax(near, far) + fmin(near, far) / 2) * (1 + LOSS_PENALTY * view->loss) /
           view->weight;
}

/* Ties are broken by the QP's hash, so that leaves with the same metrics choose differently. */
static const struct path_view *cheapest(const struct placement *placement,
                                        const struct path_view *views, unsigned count,
                                        struct demand demand)
{
    const struct path_view *best = views;
    double least = INFINITY;

    for (unsigned i = 0, at = (unsigned)(placement->flow_hash % count); i < count;
         i++, at = at + 1 < count ? at + 1 : 0) {
        double cost = cost_of(placement, &views[at], demand);

        if (cost < least) {
            least = cost;
            best = &views[at];
        }
    }
    return best;
}

static void place_new(const struct policy_call *call, struct placement *placement,
                      const struct path_view *views, unsigned count)
{
    double bytes = placement->message_bytes ? (double)placement->message_bytes : UNANNOUNCED_BYTES;
    const struct path_view *best =
        cheapest(placement, views, count, (struct demand){.bytes = fmin(bytes, PLACING_BYTES)});

    placement->hop = best->hop;
    path_claim(call, best, burst_bps(placement, bytes));
}

static bool should_move(const struct policy_call *call, const struct placement *placement,
                        const struct path_view *current, const struct path_view *best,
                        struct demand demand)
{
    const struct proactive_settings *own = call->settings;
    double fence_time = (double)(placement->round_trip + current->near.delay + current->far.delay);
    uint64_t doublings = 1 + placement->moves + 2U * placement->failed_moves;

    /* XOFF from the far leaf means that a last hop is full, and no other path avoids that. */
    if (!own->move || !placement->may_move || best == current || current->far.paused)
        return false;
    /* The hold-down time doubles with each move, which damps oscillation. */
    if ((double)placement->settled_ticks <
        ldexp(fence_time, (int)min_u64(doublings, MOST_DOUBLINGS)))
        return false;
    if (cost_of(placement, current, demand) <=
        cost_of(placement, best, demand) * (1 + own->margin) + fence_time)
        return false;
    /* Wait a random time, since two leaves that see one collision must not both move. */
    return placement->starts_message || random_unit(call->random) * MOVE_JITTER * fence_time <
                                            fmin((double)placement->since_ticks, fence_time / 2);
}

static void review(const struct policy_call *call, struct placement *placement,
                   const struct path_view *views, unsigned count)
{
    double bps = fmin((double)placement->since_bytes * 8 * TICKS_PER_S /
                          (double)(placement->since_ticks + 1),
                      (double)placement->ingress_bps);
    /* A QP of unknown message length is assumed to send as much again as it has on this path. */
    double bytes = placement->message_bytes
                       ? (double)placement->message_bytes
                       : bps / 8 * (double)placement->settled_ticks / TICKS_PER_S;
    struct demand demand = {fmin(bytes, MOVING_BYTES), bps};
    const struct path_view *best = cheapest(placement, views, count, demand), *current = views;

    while (current < views + count && current->hop != placement->current)
        current++;
    if (current < views + count) {
        if (!should_move(call, placement, current, best, demand))
            best = current;
        path_claim(call, current, -bps);
    }
    placement->hop = best->hop;
    path_claim(call, best,
               placement->starts_message ? fmax(bps, burst_bps(placement, bytes)) : bps);
}

/*
 * Returns the review interval. It grows for QPs of short frames, since each review costs CPU time.
 */
static uint32_t frames_until_review(const struct placement *placement)
{
    uint64_t each = wire_bytes(placement->frame_bytes), left = placement->message_bytes / each;
    uint64_t frames =
        each >= SHORT_FRAME_BYTES
            ? 1 + REVIEW_BYTES / each
            : min_u64(max_u64(2 * placement->since_bytes / each, MIN_SHORT_REVIEW_FRAMES),
                      SHORT_REVIEW_FRAMES);

    if (placement->current && !placement->starts_message && !placement->was_booked &&
        bytes_in(placement->since_ticks, placement->ingress_bps) >
            SLOW_QP_DIVISOR * placement->since_bytes &&
        placement->since_bytes >= SLOW_QP_FRAMES * each)
        frames = SHORT_REVIEW_FRAMES;
    /* Review at the next message's first frame, which gives that message's length. */
    if (placement->ends_write && placement->was_booked)
        return 1;
    return (uint32_t)(!placement->starts_message && left > 1 ? min_u64(frames, left) : frames);
}

static bool sends_at_least(const struct placement *placement, uint64_t bps)
{
    return placement->since_bytes >= bytes_in(placement->since_ticks, bps);
}

static bool deserves_reservation(const struct proactive_settings *own,
                                 const struct placement *placement)
{
    const bool is_busy = placement->booked ||
                         (placement->starts_message && placement->message_bytes >= REVIEW_BYTES) ||
                         (placement->was_booked && !placement->ends_write) ||
                         (placement->since_bytes >= REVIEW_BYTES / 2 &&
                          sends_at_least(placement, placement->ingress_bps / BUSY_QP_DIVISOR));

    return own->move && own->reservation_bytes && is_busy &&
           placement->sent_bytes + placement->message_bytes >= own->reservation_bytes;
}

static void place_at_leaf(const struct policy_call *call, struct placement *placement)
{
    const struct proactive_settings *own = call->settings;
    struct path_view views[MAX_NEXT_HOPS];

    placement->review_frames = frames_until_review(placement);
    /* ACKs return by the data's reserved path, which spreads them as evenly as the data. */
    if (placement->way_back) {
        placement->hop = placement->way_back;
        placement->review_frames = MIN_SHORT_REVIEW_FRAMES;
        return;
    }
    placement->book = placement->may_book && deserves_reservation(own, placement);
    /* Links that nobody has reserved, and traffic that has no reservation, show only as a queue. */
    if (placement->current &&
        (placement->booked ? !placement->is_delayed
                           : placement->book && placement->was_booked && !placement->reservation)) {
        placement->is_steady = placement->booked;
        return;
    }
    /* A QP that must stay needs no views, unless it has a new message's load to claim. */
    placement->is_steady = placement->current && !placement->starts_message &&
                           (!own->move || (!placement->may_move && !placement->may_book));
    if (placement->is_steady)
        return;

    unsigned count = path_views(call, placement, views);
    if (!placement->current)
        place_new(call, placement, views, count);
    else
        review(call, placement, views, count);
}

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    for (struct placement *each = placements; each < placements + count; each++) {
        struct path_view views[MAX_NEXT_HOPS];

        if (!each->in_transit)
            place_at_leaf(call, each);
        else if (!each->current)
            place_new(call, each, views, path_views(call, each, views));
        else
            each->is_steady = true;
    }
}

static const struct policy proactive = {
    .schema = {.kind = POLICY_PATH,
               .name = "proactive",
               .help = "probes every path, places each QP on the best, and moves it in order",
               .settings = settings,
               .settings_size = sizeof(struct proactive_settings)},
    .place = place,
    .probes = true,
};
POLICY_REGISTER(proactive);
