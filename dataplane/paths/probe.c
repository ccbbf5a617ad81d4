/* Keeps every path to every known leaf probed, within a share of the links, and finds dead ones. */
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

#define TRANSIT_DIVISOR                                                                            \
    4 /* of the share, for a switch whose links carry the leaves' probes too                       \
       */

#define FRAMES_PER_PROBE 16
#define LEAST_PROBES_PER_S 100000
#define PROBE_BURST UINT64_C(256) /* so that a new collision is seen as soon as the links allow */
#define PROBES_IN_FLIGHT 8        /* past this a path is pinged, and probed ever more rarely */
#define PINGS_UNTIL_DEAD 16       /* so that our own stall, with no pings sent, kills no path */
#define IDLE_DIVISOR 4            /* the probe interval is a leaf's idle time divided by this */
#define LONGEST_INTERVAL (100 * TICKS_PER_MS)
#define LOSS_MEMORY 64 /* probes */
#define DEAD_INTERVALS_UNTIL_GONE 4

static void reset_path(struct worker *worker, struct far_path *path, uint32_t hop_id)
{
    const size_t shown_bytes = offsetof(struct far_path, pausing_at);

    WRITE_ONCE(path->measured, false);
    WRITE_ONCE(path->dead, false);
    WRITE_ONCE(path->pausing, false);
    WRITE_ONCE(path->drained, false);
    WRITE_ONCE(path->load, 0);
    WRITE_ONCE(path->loss, 0);
    WRITE_ONCE(path->last_link_bps, 0);
    WRITE_ONCE(path->delay, 0);
    WRITE_ONCE(path->overdue_from, 0);
    WRITE_ONCE(path->hop_id, hop_id);
    memset((char *)path + shown_bytes, 0, sizeof(*path) - shown_bytes);
    /* Sequence numbers start at random, so that a late echo for the old path is not accepted. */
    path->sent = (uint32_t)random_u64(&worker->random);
}

static struct far_path *path_for(struct worker *worker, struct far_leaf *leaf, uint32_t hop_id)
{
    struct far_path *path = (struct far_path *)leaf_path(leaf, hop_id);

    if (path)
        return path;
    path = &leaf->paths[leaf->path_count % MAX_NEXT_HOPS];
    for (uint32_t i = 0; leaf->path_count == MAX_NEXT_HOPS && i < MAX_NEXT_HOPS; i++)
        if (leaf->paths[i].probed_at < path->probed_at)
            path = &leaf->paths[i];
    reset_path(worker, path, hop_id);
    path->probed_at = worker->now;
    STAT_ADD(leaf->path_count, leaf->path_count < MAX_NEXT_HOPS);
    return path;
}

static void count_probe(struct far_path *path, tick_t now, tick_t departs_at)
{
    uint32_t lost = path->unechoed >> (PROBE_WINDOW - 1);
    /* Queues keep order, so a probe may only be delayed until a later one has come through. */
    const bool was_overtaken = ~path->unechoed;

    WRITE_ONCE(path->loss, path->loss - (path->loss + LOSS_MEMORY - 1) / LOSS_MEMORY +
                               (lost && was_overtaken) * (SHARE_ONE / LOSS_MEMORY));

    path->doubts = lost && was_overtaken ? 2 * PROBE_WINDOW : (uint32_t)sub_floor(path->doubts, 1);

    /* After 2 windows with no loss the first is known to be echoed, so older frames have left. */
    if (!lost && path->run == 2 * PROBE_WINDOW)
        path->flushed_at = path->run_from;
    if (lost || path->run % (2 * PROBE_WINDOW) == 0) {
        path->run = 0;
        path->run_from = now;
    }
    path->run++;
    path->unechoed = path->unechoed << 1 | 1;
    path->sent++;
    path->probed_at = departs_at;
    if (!path->overdue_from)
        WRITE_ONCE(path->overdue_from, departs_at);
}

static bool is_flushing(const struct far_leaf *leaf, tick_t now)
{
    return leaf->to_flush && now >= leaf->flush_from;
}

static struct flow_hdr probe_hdr(const struct worker *worker, const struct far_leaf *leaf)
{
    struct flow_hdr flow_hdr = leaf->flow_hdr;

    if (is_flushing(leaf, worker->now)) {
        flow_hdr.priority = (uint8_t)__builtin_ctz(leaf->to_flush);
        flow_hdr.dscp = worker->paths->leaves.flush_dscps[flow_hdr.priority];
    }
    return flow_hdr;
}

static void probe_path(struct worker *worker, struct far_leaf *leaf, struct far_path *path,
                       const struct hop *hop)
{
    const unsigned port = hop_port(worker->tables, hop);
    struct flow_hdr flow_hdr = probe_hdr(worker, leaf);
    uint32_t waited = path->unanswered;
    bool may_probe = waited < PROBES_IN_FLIGHT || (!path->silent && !(waited & (waited - 1))) ||
                     (!path->silent && waited % 256 == 0);
    bool probes = may_probe && !uplink_is_paused(worker, port, flow_hdr.priority);
    struct oam_msg oam = {
        .kind = probes ? OAM_PROBE : OAM_PING,
        .retrace = probes || leaf->in_transit,
        .worker = (uint8_t)worker->index,
        .origin = worker->sw->identity,
        .subject = (uint32_t)((leaf - worker->paths->leaves.leaves) * MAX_NEXT_HOPS +
                              (path - leaf->paths)),
        .number = path->sent,
        /* The expected departure time, so that the measured delay excludes our own queue. */
        .sent_at = worker->now + (probes ? uplink_delay(worker, port, flow_hdr.priority) : 0),
    };

    /* A random source port each time samples every ECMP branch further along the path. */
    flow_hdr.source_port = any_source_port(random_u64(&worker->random));
    flow_hdr.flow_label = flow_hdr.source.version == 6 ? flow_hdr.source_port : 0;
    if (!probes) {
        flow_hdr_set_high_priority(worker, port, &flow_hdr);
        /* Pings that are stuck in our own queue say nothing about the path. */
        if (READ_ONCE(worker->sw->ports[port].queues[flow_hdr.priority].frames) >=
            PINGS_UNTIL_DEAD / 2) {
            path->silent = 0;
            return;
        }
    }
    if (!oam_send(worker, hop, &flow_hdr, &oam))
        return;
    if (probes)
        count_probe(path, worker->now, oam.sent_at);
    else if (!path->silent++)
        path->silent_from = worker->now;
    path->unanswered += may_probe == probes;
}

static bool is_silent(const struct far_path *path, tick_t dead_interval, tick_t now)
{
    return path->silent >= PINGS_UNTIL_DEAD && now - path->silent_from >= dead_interval;
}

/* Probes each path. A silent path is dead only if another answers; else the leaf is removed. */
static void probe_leaf(struct worker *worker, struct far_leaf *leaf, const struct route *route)
{
    tick_t dead_interval = leaf_dead_interval(worker->tables->config, leaf), now = worker->now;
    bool gone = now - leaf->heard_at >= DEAD_INTERVALS_UNTIL_GONE * dead_interval;

    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        struct far_path *path = path_for(worker, leaf, hop->id);

        if (!hop_is_up(worker->tables, hop) ||
            worker->tables->config->ports[hop_port(worker->tables, hop)].blocked) {
            reset_path(worker, path, hop->id);
            continue;
        }
        if (path->listed_at &&
            path->listed_at != leaf->probed_at + 1) /* it has been withdrawn since */
            reset_path(worker, path, hop->id);
        path->listed_at = now + 1;
        probe_path(worker, leaf, path, hop);
        gone &= is_silent(path, dead_interval, now);
        /* At a transit switch, a path that has never answered may have echoes that bypass us. */
        if (!path->dead && (path->measured || !leaf->in_transit) &&
            is_silent(path, dead_interval, now) &&
            leaf->heard_at > path->silent_from + dead_interval / 2) {
            WRITE_ONCE(path->dead, true);
            paths_review_all(worker);
        }
    }
    if (gone)
        WRITE_ONCE(leaf->id, 0);
}

/* Goes on to the next priority, once probes in this one have come through every path. */
static void advance_flush(const struct worker *worker, struct far_leaf *leaf,
                          const struct route *route)
{
    for (const struct member *each = route->members; each < route->members + route->member_count;
         each++) {
        const struct far_path *path = leaf_path(leaf, each->hop->id);

        if (hop_is_up(worker->tables, each->hop) && (!path || path->flushed_at <= leaf->flush_from))
            return;
    }
    leaf->flushed_at[__builtin_ctz(leaf->to_flush)] = leaf->flush_from;
    leaf->to_flush &= leaf->to_flush - 1;
    leaf->flush_from = worker->now;
}

/*
 * Sets the leaf's next probe time. The interval allows for last links that are slower than ours,
 * and for other leaves' probes on them, and grows while the leaf is idle.
 */
static void schedule_next_round(const struct worker *worker, struct far_leaf *leaf, tick_t gap)
{
    tick_t far_gap = 0, idle = (worker->now - leaf->changed_at) / IDLE_DIVISOR;
    bool may_be_dead = false;

    for (const struct far_path *path = leaf->paths; path < leaf->paths + leaf->path_count; path++) {
        far_gap = max_u64(far_gap, pace_ticks(pace_of(path->last_link_bps),
                                              oam_exchange_bytes(leaf->flow_hdr.source.version)));
        may_be_dead |= path->unanswered > 1 && !path->dead;
        if (path->doubts && path->listed_at > worker->now) /* no reservation may use it meanwhile */
            idle = 0;
    }
    far_gap = far_gap * 1000 / PROBE_SHARE_PER_THOUSAND * leaf->probe_sources;
    /*
     * A path that may have died is pinged at the full rate, even if its QPs have stalled on it. A
     * flush takes many probes, so it has that rate too.
     */
    if (may_be_dead || is_flushing(leaf, worker->now))
        idle = min_u64(idle, leaf_dead_interval(worker->tables->config, leaf) / PINGS_UNTIL_DEAD);
    /* On a long path, a probe must be able to return before it leaves the window. */
    leaf->interval = max_u64(max_u64(gap, far_gap), 2 * leaf->round_trip / PROBE_WINDOW);
    leaf->probe_at = worker->now + max_u64(leaf->interval, min_u64(idle, LONGEST_INTERVAL));
}

/*
 * A probe costs a worker more than a data frame does, whatever the link's speed. So probes are also
 * limited to a share of the frames that it sends, or to a low rate if that is more.
 */
static void spend_frames(struct worker *worker, uint64_t probes)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    const tick_t elapsed = min_u64(worker->now - leaves->round_at, TICKS_PER_S);
    const uint64_t earned =
        max_u64(worker->progress - leaves->round_progress,
                elapsed * FRAMES_PER_PROBE / (TICKS_PER_S / LEAST_PROBES_PER_S));

    leaves->frames_owed = sub_floor(leaves->frames_owed, earned) + probes * FRAMES_PER_PROBE;
    leaves->frames_allow_at =
        worker->now + sub_floor(leaves->frames_owed, PROBE_BURST * FRAMES_PER_PROBE) *
                          min_u64(elapsed / max_u64(earned, 1) + 1,
                                  TICKS_PER_S / LEAST_PROBES_PER_S / FRAMES_PER_PROBE);
    leaves->round_at = worker->now;
    leaves->round_progress = worker->progress;
}

static void run_probe_round(struct worker *worker, struct far_leaf *leaf)
{
    const struct ip_address *host = &leaf->flow_hdr.destination;
    const struct route *route = fib_lookup(worker->tables->fib, host->version, host->bytes);

    if (!route || route->kind != ROUTE_GATEWAY || !route->member_count) {
        WRITE_ONCE(leaf->id, 0);
        return;
    }

    tick_t gap =
        probe_gap(worker->tables, route, host->version) * (leaf->in_transit ? TRANSIT_DIVISOR : 1);
    probe_leaf(worker, leaf, route);
    if (is_flushing(leaf, worker->now))
        advance_flush(worker, leaf, route);
    WRITE_ONCE(leaf->probed_at, worker->now);
    worker->paths->leaves.tokens_at = worker->now + gap;
    spend_frames(worker, route->member_count);
    schedule_next_round(worker, leaf, gap);
}

void far_leaves_probe(struct worker *worker)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    const struct config *config = worker->tables->config;
    bool wanted = tables_policy(worker->tables, POLICY_PATH)->probes;
    tick_t soonest = TICK_NEVER;
    uint32_t first = leaves->next_leaf;

    for (uint32_t n = 0; n < leaves->count; n++) {
        struct far_leaf *leaf = &leaves->leaves[(first + n) % leaves->count];

        /*
         * Under a policy that does not probe, a leaf is kept only for moves and ageing; or for
         * good, once it has had untracked frames, since its hosts read their flush from it.
         */
        if (!wanted && !leaf->flush_from &&
            worker->now - leaf->used_at >
                max_u64(config->qps.ageing,
                        DEAD_INTERVALS_UNTIL_GONE * leaf_dead_interval(config, leaf)))
            WRITE_ONCE(leaf->id, 0);
        if (leaf->id && leaf->probe_at <= worker->now && next_round_at(leaves) <= worker->now) {
            run_probe_round(worker, leaf);
            leaves->next_leaf = (first + n + 1) % leaves->count;
        }
        if (leaf->id)
            soonest = min_u64(soonest, leaf->probe_at);
    }
    worker->probes_at = max_u64(soonest, next_round_at(leaves));
}
