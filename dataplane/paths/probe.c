/* Keeps every path to every known leaf probed, within a share of the links, and finds dead ones. */
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

#define TRANSIT_DIVISOR                                                                            \
    4 /* of the share, for a switch whose links carry the leaves' probes too                       \
       */

#define PROBES_IN_FLIGHT 8  /* past this a path is pinged, and probed ever more rarely */
#define PINGS_UNTIL_DEAD 16 /* so that a stall of our own, with no pings sent, kills nothing */
#define IDLE_DIVISOR 4      /* an idle leaf is probed at this share of its idle time */
#define LONGEST_INTERVAL (100 * TICKS_PER_MS)
#define LOSS_MEMORY 64 /* probes */
#define PATIENCES_UNTIL_GONE 4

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
    /* Numbers start anywhere, so that a late echo cannot pass for one of a new path's. */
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

static void count_probe(struct far_path *path, tick_t now, tick_t leaves_at)
{
    uint32_t lost = path->unechoed >> (PROBE_WINDOW - 1);

    WRITE_ONCE(path->loss, path->loss - (path->loss + LOSS_MEMORY - 1) / LOSS_MEMORY +
                               lost * (SHARE_ONE / LOSS_MEMORY));

    /* At the end of a run its first half is known to be echoed, by whichever forks they took. */
    if (!lost && path->run == 2 * PROBE_WINDOW)
        path->flushed_at = path->run_from;
    if (lost || path->run % (2 * PROBE_WINDOW) == 0) {
        path->run = 0;
        path->run_from = now;
    }
    path->run++;
    path->unechoed = path->unechoed << 1 | 1;
    path->sent++;
    path->probed_at = leaves_at;
    if (!path->overdue_from)
        WRITE_ONCE(path->overdue_from, leaves_at);
}

static void probe_path(struct worker *worker, struct far_leaf *leaf, struct far_path *path,
                       const struct hop *hop)
{
    struct flow_hdr flow_hdr = leaf->flow_hdr;
    uint32_t waited = path->unanswered;
    bool may_probe = waited < PROBES_IN_FLIGHT || (!path->silent && !(waited & (waited - 1))) ||
                     (!path->silent && waited % 256 == 0);
    bool probes = may_probe && !uplink_is_paused(worker, hop->port, flow_hdr.priority);
    struct oam_msg oam = {
        .kind = probes ? OAM_PROBE : OAM_PING,
        .retrace = probes || leaf->in_transit,
        .worker = (uint8_t)worker->index,
        .origin = worker->sw->identity,
        .subject = (uint32_t)((leaf - worker->paths->leaves.leaves) * MAX_NEXT_HOPS +
                              (path - leaf->paths)),
        .number = path->sent,
        /* When it will leave, so that our own queue, which we can see, is not in its delay. */
        .sent_at = worker->now + (probes ? uplink_delay(worker, hop->port, flow_hdr.priority) : 0),
    };

    /* A new source port each time samples every fork of the path. */
    flow_hdr.source_port = any_source_port(random_u64(&worker->random));
    flow_hdr.flow_label = flow_hdr.source.version == 6 ? flow_hdr.source_port : 0;
    if (!probes) {
        flow_hdr_set_high_priority(worker, hop->port, &flow_hdr);
        /* If pings do not leave, it is our port that is held, and their silence says nothing. */
        if (READ_ONCE(worker->sw->ports[hop->port].queues[flow_hdr.priority].frames) >=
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

static bool is_silent(const struct far_path *path, tick_t patience, tick_t now)
{
    return path->silent >= PINGS_UNTIL_DEAD && now - path->silent_from >= patience;
}

/* A path is dead only if another answers. If none does, the leaf itself has gone. */
static void probe_leaf(struct worker *worker, struct far_leaf *leaf, const struct route *route)
{
    tick_t patience = leaf_dead_interval(worker->tables->config, leaf), now = worker->now;
    bool gone = now - leaf->heard_at >= PATIENCES_UNTIL_GONE * patience;

    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        struct far_path *path = path_for(worker, leaf, hop->id);

        if (!hop_is_up(worker->tables, hop) || worker->tables->config->ports[hop->port].blocked) {
            reset_path(worker, path, hop->id);
            continue;
        }
        probe_path(worker, leaf, path, hop);
        gone &= is_silent(path, patience, now);
        /* In transit, a path that never answered may only have echoes that pass us by. */
        if (!path->dead && (path->measured || !leaf->in_transit) &&
            is_silent(path, patience, now) && leaf->heard_at > path->silent_from + patience / 2) {
            WRITE_ONCE(path->dead, true);
            paths_review_all(worker);
        }
    }
    if (gone)
        WRITE_ONCE(leaf->id, 0);
}

/* Links further on may be slower than ours, and other leaves probe over them too. */
static void plan_turn(const struct worker *worker, struct far_leaf *leaf, tick_t gap)
{
    tick_t far_gap = 0, idle = (worker->now - leaf->changed_at) / IDLE_DIVISOR;
    bool doubtful = false;

    for (const struct far_path *path = leaf->paths; path < leaf->paths + leaf->path_count; path++) {
        far_gap = max_u64(far_gap, pace_ticks(pace_of(path->last_link_bps),
                                              oam_exchange_bytes(leaf->flow_hdr.source.version)));
        doubtful |= path->unanswered > 1 && !path->dead;
    }
    far_gap = far_gap * 1000 / SHARE_PER_THOUSAND * leaf->crowd;
    /* A path that may have died is pinged at the full rate, even if its QPs have stalled on it. */
    if (doubtful)
        idle = min_u64(idle, leaf_dead_interval(worker->tables->config, leaf) / PINGS_UNTIL_DEAD);
    leaf->interval = max_u64(gap, far_gap);
    leaf->probe_at = worker->now + max_u64(leaf->interval, min_u64(idle, LONGEST_INTERVAL));
}

static void take_turn(struct worker *worker, struct far_leaf *leaf)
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
    WRITE_ONCE(leaf->probed_at, worker->now);
    worker->paths->leaves.paid_until = worker->now + gap;
    plan_turn(worker, leaf, gap);
}

void far_leaves_probe(struct worker *worker)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    bool wanted = tables_policy(worker->tables, POLICY_PATH)->probes;
    tick_t soonest = TICK_NEVER;
    uint32_t first = leaves->turn;

    for (uint32_t n = 0; n < leaves->count; n++) {
        struct far_leaf *leaf = &leaves->leaves[(first + n) % leaves->count];

        /* Under another policy, a leaf is known only for as long as a move needs it. */
        if (!wanted && worker->now - leaf->used_at >
                           PATIENCES_UNTIL_GONE * leaf_dead_interval(worker->tables->config, leaf))
            WRITE_ONCE(leaf->id, 0);
        if (leaf->id && leaf->probe_at <= worker->now && leaves->paid_until <= worker->now) {
            take_turn(worker, leaf);
            leaves->turn = (first + n + 1) % leaves->count;
        }
        if (leaf->id)
            soonest = min_u64(soonest, leaf->probe_at);
    }
    worker->probes_at = max_u64(soonest, leaves->paid_until);
}
