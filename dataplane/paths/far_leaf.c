/* Finding the leaves, and what their echoes say. probing.c sends the probes. */
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

#define TRIES_UNTIL_HOPELESS 6
#define LONGEST_RETRY (60 * TICKS_PER_S)
#define HELLOS_AHEAD 16          /* of the budget, so that a burst of new hosts is asked at once */
#define CLOCK_DRIFT_DIVISOR 4096 /* two clocks part by less than this share of the time */
#define STEADY_INTERVALS 32      /* at most, between probes while QPs flow and nothing stirs */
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

/* Stands for the host's subnet in the table of hosts. No address has such a version. */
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

static void place_host(struct far_host *host, uint16_t leaf, uint64_t leaf_id)
{
    WRITE_ONCE(host->leaf, leaf);
    WRITE_ONCE(host->leaf_id, leaf_id);
    host->tries = 0;
}

static struct far_host *host_entry(struct far_leaves *leaves, const struct ip_address *address,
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
    place_host(oldest, 0, 0);
    WRITE_ONCE(oldest->key, key);
    oldest->ask_at = oldest->used_at = 0;
    oldest->dscp = oldest->priority = 0;
    oldest->in_transit = false;
    return oldest;
}

tick_t probe_gap(const struct tables *tables, const struct route *route, unsigned ip_version)
{
    uint64_t slowest = UINT64_MAX;

    for (unsigned i = 0; i < route->member_count; i++)
        slowest = min_u64(slowest, port_bps(&tables->profile->ports[route->members[i].hop->port]));
    return pace_ticks(pace_of(slowest), oam_exchange_bytes(ip_version)) * 1000 /
           SHARE_PER_THOUSAND * tables->config->worker_count;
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

static void ask(struct worker *worker, const struct route *route, struct flow_hdr flow_hdr,
                struct far_host *host)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    uint64_t draw = random_u64(&worker->random);
    const struct hop *hop = route_hashed_hop(worker->tables, route, draw, ANY_GENERATION);
    tick_t price = probe_gap(worker->tables, route, flow_hdr.source.version) / route->member_count;

    if (!hop || leaves->paid_until > worker->now + HELLOS_AHEAD * price)
        return;
    host->dscp = flow_hdr.dscp;
    host->priority = flow_hdr.priority;
    flow_hdr.source_port = any_source_port(draw);
    flow_hdr_set_high_priority(worker, hop->port, &flow_hdr);
    if (!oam_send(worker, hop, &flow_hdr,
                  &(struct oam_msg){.kind = OAM_HELLO,
                                    .retrace = host->in_transit,
                                    .worker = (uint8_t)worker->index,
                                    .origin = worker->sw->identity,
                                    .sent_at = worker->now}))
        return;

    tick_t retry = leaf_dead_interval(worker->tables->config, NULL) / 4 << min_u64(host->tries, 18);
    leaves->paid_until = max_u64(leaves->paid_until, worker->now) + price;
    host->ask_at = worker->now + min_u64(retry, LONGEST_RETRY);
    host->tries += host->tries < UINT8_MAX;
}

struct far_leaf *far_leaves_find(struct worker *worker, const struct route *route,
                                 const struct flow_hdr *flow_hdr, bool in_transit, bool *hopeless)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    struct far_host *host = host_entry(leaves, &flow_hdr->destination, true);

    leaves->sought = true;
    host->used_at = worker->now;
    *hopeless = false;
    if (host->leaf_id && leaves->leaves[host->leaf].id == host->leaf_id)
        return &leaves->leaves[host->leaf];
    *hopeless = host->tries >= TRIES_UNTIL_HOPELESS;
    host->in_transit = in_transit;
    if (worker->now >= host->ask_at)
        ask(worker, route, *flow_hdr, host);
    return NULL;
}

void far_leaves_use(struct worker *worker, struct far_leaf *leaf, const struct flow_hdr *flow_hdr,
                    bool in_transit, bool stirs)
{
    struct far_leaves *leaves = &worker->paths->leaves;

    leaf->used_at = worker->now;
    leaf->flow_hdr = *flow_hdr;
    WRITE_ONCE(leaf->host_words[0], load64(flow_hdr->destination.bytes));
    WRITE_ONCE(leaf->host_words[1], load64(flow_hdr->destination.bytes + 8));
    WRITE_ONCE(leaf->host_version, flow_hdr->destination.version);
    leaf->in_transit = in_transit;
    if (stirs)
        leaf->changed_at = worker->now;
    leaf->probe_at =
        min_u64(leaf->probe_at, leaf->probed_at + (stirs ? 1 : STEADY_INTERVALS) * leaf->interval);
    worker->probes_at = min_u64(worker->probes_at, max_u64(leaves->paid_until, leaf->probe_at));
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

bool far_leaves_flushed(const struct far_leaves *leaves, tick_t since)
{
    for (const struct far_leaf *leaf = leaves->leaves; leaf < leaves->leaves + leaves->count;
         leaf++)
        for (uint32_t i = 0; leaf->id && i < leaf->path_count; i++)
            if (leaf->paths[i].measured && !leaf->paths[i].dead &&
                leaf->paths[i].flushed_at <= since)
                return false;
    return true;
}

/* Its own entry, a free one, or the one that has been idle longest. */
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

static void meet(struct worker *worker, const struct oam_msg *echo, const struct flow_hdr *back)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    struct far_host *host = host_entry(leaves, &back->source, false);

    if (!host)
        return;

    struct far_leaf *leaf = entry_for(leaves, echo->leaf);
    place_host(host, (uint16_t)(leaf - leaves->leaves), echo->leaf);

    const struct far_host found = *host;
    struct ip_address subnet = subnet_of(&back->source);
    struct far_host *kin = host_entry(leaves, &subnet, true);
    place_host(kin, found.leaf, found.leaf_id);
    kin->used_at = worker->now;
    if (leaf->id == echo->leaf)
        return;
    WRITE_ONCE(leaf->path_count, 0);
    WRITE_ONCE(leaf->round_trip, worker->now - echo->sent_at);
    leaf->least_delay = echo->received_at - echo->sent_at;
    leaf->heard_at = worker->now;
    leaf->crowd = 1;
    leaf->probe_at = leaf->interval = 0;
    WRITE_ONCE(leaf->id, echo->leaf);
    far_leaves_use(worker, leaf,
                   &(struct flow_hdr){.source = back->destination,
                                      .destination = back->source,
                                      .dscp = found.dscp,
                                      .priority = found.priority},
                   found.in_transit, true);
}

/*
 * Delays are one way, from two clocks that need not agree: their difference is the same on every
 * path, and falls out when the least delay is taken off. That least may rise as fast as clocks
 * drift, and at once where it would make a delay longer than the whole round trip.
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

/* A link never carries more than it can, so what was added to the queue before it counts too. */
static void note_load(struct far_leaf *leaf, struct far_path *path, const struct oam_msg *echo,
                      tick_t growth)
{
    const struct oam_msg *last = &path->last;
    uint64_t bps = max_u64(echo->port_mbps, 1) * MEGABIT;
    int32_t bytes = (int32_t)(echo->port_bytes - last->port_bytes);
    int32_t oam_msgs = (int32_t)(echo->port_oam_msgs - last->port_oam_msgs);
    uint32_t ours = echo->number - last->number;

    WRITE_ONCE(path->last_link_bps, bps);
    /* Counts go back when that leaf clears them, and are too old to tell after they may wrap. */
    if (!path->measured || bytes < 0 || oam_msgs < 0 || echo->received_at <= last->received_at)
        return;

    uint64_t room = bytes_in(echo->received_at - last->received_at, bps);
    uint64_t offered = min_u64((uint64_t)bytes, room);
    if (offered >= room - room / 16)
        offered += min_u64(bytes_in(growth, bps), room);
    if (room < INT32_MAX)
        WRITE_ONCE(path->load,
                   (uint32_t)(((uint64_t)path->load * LOAD_MEMORY_BYTES + offered * SHARE_ONE) /
                              (LOAD_MEMORY_BYTES + room)));
    leaf->crowd = (uint32_t)min_u64((uint32_t)oam_msgs / ours, (uint64_t)MAX_LEAVES * MAX_WORKERS);
}

static void hear_probe(struct far_leaf *leaf, struct far_path *path, const struct oam_msg *echo,
                       tick_t now)
{
    uint32_t age = path->sent - 1 - echo->number;

    if (age >= PROBE_WINDOW || !(path->unechoed >> age & 1))
        return;
    path->unechoed &= ~(1U << age);
    path->unanswered = 0;
    if (path->measured && (int32_t)(echo->number - path->last.number) < 0)
        return; /* overtaken, where the path forks */
    WRITE_ONCE(path->overdue_from, age ? path->probed_at : 0);

    tick_t delay = excess_delay(leaf, echo, now);
    if (delay > path->delay + leaf->round_trip / 2)
        leaf->changed_at = now;
    note_load(leaf, path, echo, sub_floor(delay, path->delay));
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

    if (!echo->leaf || (echo->kind != OAM_PROBE && echo->sent_at > now))
        return;
    if (echo->kind == OAM_HELLO) {
        meet(worker, echo, flow_hdr);
        return;
    }
    if (slot >= leaves->count)
        return;

    struct far_leaf *leaf = &leaves->leaves[slot];
    struct far_path *path = &leaf->paths[echo->subject % MAX_NEXT_HOPS];
    if (leaf->id != echo->leaf || path >= leaf->paths + leaf->path_count)
        return; /* if its host has moved, its paths fall silent and it is forgotten */
    if (echo->kind == OAM_PROBE)
        hear_probe(leaf, path, echo, now);
    else
        WRITE_ONCE(leaf->round_trip, min_u64(leaf->round_trip, now - echo->sent_at));
    WRITE_ONCE(path->pausing, echo->pausing);
    if (echo->pausing)
        path->pausing_at = now;
    if (path->drained != echo->drained) {
        WRITE_ONCE(path->drained, echo->drained);
        paths_review_all(worker);
    }
    path->silent = 0;
    path->heard_at = leaf->heard_at = now;
    WRITE_ONCE(path->dead, false);
}
