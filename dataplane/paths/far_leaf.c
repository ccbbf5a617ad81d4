/* Discovers far leaves by hellos, and updates their paths' metrics from echoes. See probe.c too. */
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

#define HELLOS_UNTIL_NO_LEAF 6
#define LONGEST_RETRY (60 * TICKS_PER_S)
#define HELLO_BURST 16 /* token bucket depth, so that a burst of new hosts is not delayed */
#define CLOCK_DRIFT_DIVISOR 4096 /* two clocks drift apart by less than 1 part in this */
#define STEADY_INTERVALS 32      /* most intervals between probe rounds while traffic is steady */
#define DRAIN_RUN 24 /* probes in a row; fewer may have taken one drained branch by chance */
#define LOAD_MEMORY_BYTES 32768

const struct far_leaf *far_leaves_lookup(const struct far_leaves *leaves,
                                         const struct ip_address *host)
{
    uint64_t key = host_hash(host);
    const struct far_host *ways = leaves->hosts[key % HOST_SETS];

    for (const struct far_host *each = ways; each < ways + HOST_WAYS; each++) {
        const struct far_leaf *leaf = &leaves->leaves[READ_ONCE(each->leaf)];
        uint64_t id = READ_ONCE(each->leaf_id);

        if (READ_ONCE(each->key) == key && id && READ_ONCE(leaf->id) == id)
            return leaf;
    }
    return NULL;
}

/* The key of the host's /24 or /64 in the host cache. Its version is one that no address has. */
static struct ip_address subnet_of(const struct ip_address *host)
{
    struct ip_address subnet = {.version = host->version + 1};

    memcpy(subnet.bytes, host->bytes, host->version == 4 ? 3 : 8);
    return subnet;
}

const struct far_leaf *far_leaves_guess(const struct far_leaves *leaves,
                                        const struct ip_address *host)
{
    struct ip_address subnet = subnet_of(host);

    return far_leaves_lookup(leaves, &subnet);
}

static void set_host_leaf(struct far_host *host, uint16_t leaf, uint64_t leaf_id)
{
    WRITE_ONCE(host->leaf, leaf);
    WRITE_ONCE(host->leaf_id, leaf_id);
    host->tries = 0;
}

struct far_host *far_leaves_host(struct far_leaves *leaves, const struct ip_address *address,
                                 bool create)
{
    uint64_t key = host_hash(address);
    struct far_host *ways = leaves->hosts[key % HOST_SETS], *oldest = ways;

    for (struct far_host *host = ways; host < ways + HOST_WAYS; host++) {
        if (host->key == key)
            return host;
        if (!host->key || (oldest->key && host->used_at < oldest->used_at))
            oldest = host;
    }
    if (!create)
        return NULL;
    set_host_leaf(oldest, 0, 0);
    WRITE_ONCE(oldest->key, key);
    oldest->hello_at = oldest->used_at = 0;
    oldest->dscp = oldest->priority = oldest->untracked = 0;
    oldest->in_transit = false;
    return oldest;
}

tick_t probe_gap(const struct tables *tables, const struct route *route, unsigned ip_version)
{
    uint64_t slowest = UINT64_MAX;

    for (unsigned i = 0; i < route->member_count; i++)
        slowest = min_u64(
            slowest, port_bps(&tables->profile->ports[hop_port(tables, route->members[i].hop)]));
    return pace_ticks(pace_of(slowest), oam_exchange_bytes(ip_version)) * 1000 /
           PROBE_SHARE_PER_THOUSAND * tables->config->worker_count;
}

enum path_state path_state_of(const struct tables *tables, const struct far_leaf *leaf,
                              const struct hop *hop)
{
    const struct far_path *far = leaf_path(leaf, hop->id);

    if (!hop_is_up(tables, hop))
        return PATH_STATE_DOWN;
    if (far && READ_ONCE(far->dead))
        return PATH_STATE_DEAD;
    return hop_is_drained(tables, hop) || (far && READ_ONCE(far->drained)) ? PATH_STATE_DRAINED
                                                                           : PATH_STATE_UP;
}

tick_t leaf_dead_interval(const struct config *config, const struct far_leaf *leaf)
{
    if (config->paths.dead_after != SETTING_AUTO)
        return config->paths.dead_after;
    return TICKS_PER_MS + 100 * config->stall + 16 * (leaf ? leaf->round_trip : 0);
}

static void send_hello(struct worker *worker, const struct route *route, struct flow_hdr flow_hdr,
                       struct far_host *host)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    uint64_t draw = random_u64(&worker->random);
    const struct hop *hop = route_hashed_hop(worker->tables, route, draw, AVOID_DRAINED);
    tick_t cost = probe_gap(worker->tables, route, flow_hdr.source.version) / route->member_count;

    if (!hop || leaves->tokens_at > worker->now + HELLO_BURST * cost)
        return;
    host->dscp = flow_hdr.dscp;
    host->priority = flow_hdr.priority;
    flow_hdr.source_port = any_source_port(draw);
    if (!oam_send_urgent(worker, hop, flow_hdr,
                         &(struct oam_msg){.kind = OAM_HELLO,
                                           .retrace = host->in_transit,
                                           .worker = (uint8_t)worker->index,
                                           .origin = worker->sw->identity,
                                           .sent_at = worker->now}))
        return;

    tick_t retry = leaf_dead_interval(worker->tables->config, NULL) / 4 << min_u64(host->tries, 18);
    leaves->tokens_at = max_u64(leaves->tokens_at, worker->now) + cost;
    host->hello_at = worker->now + min_u64(retry, LONGEST_RETRY);
    host->tries += host->tries < UINT8_MAX;
}

struct far_leaf *far_leaves_find(struct worker *worker, const struct route *route,
                                 const struct flow_hdr *flow_hdr, bool in_transit, bool *no_leaf)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    struct far_host *host = far_leaves_host(leaves, &flow_hdr->destination, true);

    host->used_at = worker->now;
    *no_leaf = false;
    if (host->leaf_id && leaves->leaves[host->leaf].id == host->leaf_id)
        return &leaves->leaves[host->leaf];
    *no_leaf = host->tries >= HELLOS_UNTIL_NO_LEAF;
    host->in_transit = in_transit;
    if (worker->now >= host->hello_at)
        send_hello(worker, route, *flow_hdr, host);
    return NULL;
}

static void schedule_probe(struct worker *worker, struct far_leaf *leaf, bool urgent)
{
    const struct far_leaves *leaves = &worker->paths->leaves;

    if (urgent)
        leaf->changed_at = worker->now;
    leaf->probe_at =
        min_u64(leaf->probe_at, leaf->probed_at + (urgent ? 1 : STEADY_INTERVALS) * leaf->interval);
    worker->probes_at = min_u64(worker->probes_at, max_u64(next_round_at(leaves), leaf->probe_at));
}

void far_leaves_use(struct worker *worker, struct far_leaf *leaf, const struct flow_hdr *flow_hdr,
                    bool in_transit, bool urgent)
{
    leaf->used_at = worker->now;
    leaf->flow_hdr = *flow_hdr;
    WRITE_ONCE(leaf->host_words[0], load64(flow_hdr->destination.bytes));
    WRITE_ONCE(leaf->host_words[1], load64(flow_hdr->destination.bytes + 8));
    WRITE_ONCE(leaf->host_version, flow_hdr->destination.version);
    leaf->in_transit = in_transit;
    schedule_probe(worker, leaf, urgent);
}

struct ip_address leaf_host(const struct far_leaf *leaf)
{
    const uint64_t words[] = {READ_ONCE(leaf->host_words[0]), READ_ONCE(leaf->host_words[1])};

    return ip_from(READ_ONCE(leaf->host_version), (const uint8_t *)words);
}

const struct far_path *leaf_path(const struct far_leaf *leaf, uint32_t hop_id)
{
    for (uint32_t i = 0; leaf && i < READ_ONCE(leaf->path_count); i++)
        if (READ_ONCE(leaf->paths[i].hop_id) == hop_id)
            return &leaf->paths[i];
    return NULL;
}

tick_t leaf_delay(const struct far_leaf *leaf, const struct far_path *path, tick_t now)
{
    tick_t from = READ_ONCE(path->overdue_from);

    tick_t round_trip = READ_ONCE(leaf->round_trip);
    /* A probe that was simply lost must not count for ever more while no other is sent. */
    tick_t until = min_u64(now, READ_ONCE(leaf->probed_at) + 2 * round_trip);

    return max_u64(READ_ONCE(path->delay), from ? sub_floor(until, from + round_trip) : 0);
}

/* Returns the entry of leaf `id`, or else a free entry, or else the least recently used. */
static struct far_leaf *entry_for(struct far_leaves *leaves, uint64_t id)
{
    struct far_leaf *spare = NULL;

    for (struct far_leaf *leaf = leaves->leaves; leaf < leaves->leaves + leaves->count; leaf++) {
        if (leaf->id == id)
            return leaf;
        if (!spare || (spare->id && (!leaf->id || leaf->used_at < spare->used_at)))
            spare = leaf;
    }
    if (spare && (!spare->id || leaves->count == MAX_LEAVES))
        return spare;
    STAT_ADD(leaves->count, 1);
    return &leaves->leaves[leaves->count - 1];
}

static void rx_hello_echo(struct worker *worker, const struct oam_msg *echo,
                          const struct flow_hdr *back)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    struct far_host *host = far_leaves_host(leaves, &back->source, false);

    if (!host)
        return;

    struct far_leaf *leaf = entry_for(leaves, echo->leaf);
    set_host_leaf(host, (uint16_t)(leaf - leaves->leaves), echo->leaf);

    const struct far_host found = *host;
    struct ip_address subnet = subnet_of(&back->source);
    struct far_host *subnet_entry = far_leaves_host(leaves, &subnet, true);
    set_host_leaf(subnet_entry, found.leaf, found.leaf_id);
    subnet_entry->used_at = worker->now;
    if (leaf->id == echo->leaf)
        return;
    WRITE_ONCE(leaf->path_count, 0);
    WRITE_ONCE(leaf->round_trip, worker->now - echo->sent_at);
    leaf->least_delay = echo->received_at - echo->sent_at;
    leaf->heard_at = worker->now;
    leaf->probe_sources = 1;
    leaf->probe_at = leaf->interval = 0;
    leaf->to_flush = 0;
    leaf->flush_from = 0;
    memset(leaf->flushed_at, 0, sizeof(leaf->flushed_at));
    if (found.untracked)
        leaf_ask_flush(leaf, found.untracked, worker->now);
    WRITE_ONCE(leaf->id, echo->leaf);
    far_leaves_use(worker, leaf,
                   &(struct flow_hdr){.source = back->destination,
                                      .destination = back->source,
                                      .dscp = found.dscp,
                                      .priority = found.priority},
                   found.in_transit, true);
}

/*
 * Returns a probe's queueing delay: its one-way delay less the least seen to that leaf. The offset
 * between the two leaves' clocks is the same on every path, and so cancels. The least delay may
 * rise as fast as clocks drift, and rises at once if the result would exceed the probe's round
 * trip.
 */
static tick_t excess_delay(struct far_leaf *leaf, const struct oam_msg *echo, tick_t now)
{
    tick_t delay = echo->received_at - echo->sent_at; /* wraps */
    tick_t least = leaf->least_delay + (now - leaf->heard_at) / CLOCK_DRIFT_DIVISOR;
    int64_t excess = (int64_t)(delay - least);

    excess = excess < 0 ? 0 : (int64_t)min_u64((uint64_t)excess, sub_floor(now, echo->sent_at));
    leaf->least_delay = delay - (tick_t)excess;
    return (tick_t)excess;
}

/*
 * Updates the load of the path's last link from the port counters in an echo. A saturated link's
 * counters hide its overload, so the `growth` of the queueing delay then counts as load too.
 */
static void update_load(struct far_leaf *leaf, struct far_path *path, const struct oam_msg *echo,
                        tick_t growth)
{
    const struct oam_msg *last = &path->last;
    uint64_t bps = max_u64(echo->port_mbps, 1) * MEGABIT;
    int32_t bytes = (int32_t)(echo->port_bytes - last->port_bytes);
    int32_t oam_msgs = (int32_t)(echo->port_oam_msgs - last->port_oam_msgs);
    uint32_t ours = echo->number - last->number;

    WRITE_ONCE(path->last_link_bps, bps);
    /* The counters go backwards when the far leaf clears them, and after wrapping. */
    if (!path->measured || bytes < 0 || oam_msgs < 0 || echo->received_at <= last->received_at)
        return;

    uint64_t capacity_bytes = bytes_in(echo->received_at - last->received_at, bps);
    uint64_t offered = min_u64((uint64_t)bytes, capacity_bytes);
    if (offered >= capacity_bytes - capacity_bytes / 16)
        offered += min_u64(bytes_in(growth, bps), capacity_bytes);
    if (capacity_bytes < INT32_MAX)
        WRITE_ONCE(path->load,
                   (uint32_t)(((uint64_t)path->load * LOAD_MEMORY_BYTES + offered * SHARE_ONE) /
                              (LOAD_MEMORY_BYTES + capacity_bytes)));
    leaf->probe_sources =
        (uint32_t)min_u64((uint32_t)oam_msgs / ours, (uint64_t)MAX_LEAVES * MAX_WORKERS);
}

static void rx_probe_echo(struct far_leaf *leaf, struct far_path *path, const struct oam_msg *echo,
                          tick_t now)
{
    uint32_t age = path->sent - 1 - echo->number;

    if (age >= PROBE_WINDOW || !(path->unechoed >> age & 1))
        return;
    path->unechoed &= ~(1U << age);
    path->unanswered = 0;
    if (path->measured && (int32_t)(echo->number - path->last.number) < 0)
        return; /* a later probe overtook this one, on another branch of the path */
    WRITE_ONCE(path->overdue_from, age ? path->probed_at : 0);

    tick_t delay = excess_delay(leaf, echo, now);
    if (delay > path->delay + leaf->round_trip / 2)
        leaf->changed_at = now;
    update_load(leaf, path, echo, sub_floor(delay, path->delay));
    WRITE_ONCE(path->delay, delay);
    WRITE_ONCE(path->measured, true);
    path->last = *echo;
}

void far_leaves_rx_echo(struct worker *worker, const struct oam_msg *echo,
                        const struct flow_hdr *flow_hdr)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    uint32_t slot = echo->subject / MAX_NEXT_HOPS;
    tick_t now = worker->now;

    if (!echo->leaf || echo->kind > OAM_PING || (echo->kind != OAM_PROBE && echo->sent_at > now))
        return;
    if (echo->kind == OAM_HELLO) {
        rx_hello_echo(worker, echo, flow_hdr);
        return;
    }
    if (slot >= leaves->count)
        return;

    struct far_leaf *leaf = &leaves->leaves[slot];
    struct far_path *path = &leaf->paths[echo->subject % MAX_NEXT_HOPS];
    if (leaf->id != echo->leaf || path >= leaf->paths + leaf->path_count)
        return; /* if the probed host has moved, the leaf's paths time out and its entry is freed */

    tick_t old_delay = path->delay;
    if (echo->kind == OAM_PROBE)
        rx_probe_echo(leaf, path, echo, now);
    else
        WRITE_ONCE(leaf->round_trip, min_u64(leaf->round_trip, now - echo->sent_at));
    if (path->delay < old_delay && worker->paths->fences.used) /* a marker may now be overdue */
        worker->fences_at = 0;
    WRITE_ONCE(path->pausing, echo->pausing);
    if (echo->pausing)
        path->pausing_at = now;
    path->drain_run = echo->passed_a_drain ? (uint32_t)min_u64(path->drain_run + 1, DRAIN_RUN) : 0;
    if (path->drain_run % DRAIN_RUN) /* so that the rest of the run comes soon */
        schedule_probe(worker, leaf, true);

    const bool drained = echo->drained || path->drain_run == DRAIN_RUN;
    if (path->drained != drained) {
        WRITE_ONCE(path->drained, drained);
        paths_review_all(worker);
    }
    path->silent = 0;
    path->heard_at = leaf->heard_at = now;
    WRITE_ONCE(path->dead, false);
}
