#include "control/forecast/topology.h"

#include <stdlib.h>

#include "dataplane/paths/far_leaf.h"
#include "dataplane/stats/forecast.h"
#include "dataplane/stats/switch_info.h"

#define MIN_INTERVAL (5 * TICKS_PER_US)
#define MAX_LABEL_HOPS 8 /* so that the label of a removed uplink expires */
#define MAX_UNSTABLE_ROUNDS 8
#define MAX_MISSED_ROUNDS 3
#define MAX_HOST_QUERIES 4096 /* in one round */
#define QUERIES_PER_PATH 2    /* a path may fork to parallel cables */
#define QUERY_INTERVAL_TIMEOUTS 5
#define QUERY_BANDWIDTH_DIVISOR 2000 /* of the uplinks */
#define HOST_REFRESH_INTERVAL (10 * TICKS_PER_S)
#define DEFAULT_ROCE_DSCP 26

tick_t topology_min_interval(const struct sw *sw)
{
    return MIN_INTERVAL + sw_config(sw)->stall / 4;
}

static const struct route *route_to(const struct sw *sw, const struct ip_address *host)
{
    return fib_lookup(sw_tables(sw)->fib, host->version, host->bytes);
}

struct topology_leaf *topology_find_leaf(const struct leaf_topology *topology, uint64_t id)
{
    return topology->leaf_count ? bsearch(&id, topology->leaves, topology->leaf_count,
                                          sizeof(*topology->leaves), compare_words)
                                : NULL;
}

static struct topology_leaf *add_leaf(struct leaf_topology *topology, uint64_t id)
{
    struct topology_leaf *leaves =
        topology->leaf_count < TOPOLOGY_MAX_LEAVES
            ? reallocarray(topology->leaves, topology->leaf_count + 1, sizeof(*leaves))
            : NULL;

    if (!leaves)
        return NULL;
    topology->leaves = leaves;
    leaves[topology->leaf_count++] = (struct topology_leaf){.id = id};
    qsort(leaves, topology->leaf_count, sizeof(*leaves), compare_words);
    return topology_find_leaf(topology, id);
}

static void offer_label(struct uplink *best, uint32_t plane, uint16_t hops)
{
    if (plane && hops <= MAX_LABEL_HOPS &&
        (!best->plane || plane < best->plane || (plane == best->plane && hops < best->hops))) {
        best->plane = plane;
        best->hops = hops;
    }
}

/* Returns whether this leaf's uplinks have changed. */
static bool update_local_uplinks(struct leaf_topology *topology, const struct sw *sw)
{
    const struct tables *tables = sw_tables(sw);
    struct uplink_set uplink_set = {0};
    bool changed = false;

    for (unsigned port = 0; port < sw_port_count(sw) && uplink_set.count < MAX_NEXT_HOPS; port++) {
        if (!interface_is_fabric(tables, port) || !tables->ports[port].up ||
            tables->config->ports[port].drain)
            continue;

        const struct uplink *was = &topology->uplink_set.uplinks[uplink_set.count];
        struct uplink *uplink = &uplink_set.uplinks[uplink_set.count++];
        *uplink = (struct uplink){(uint32_t)mix64(sw_info_read(sw).identity + port) | 1,
                                  port_mbps(sw, port), .port = (uint16_t)port};
        for (size_t n = 0; n < 2 * (size_t)MAX_NEXT_HOPS; n++) {
            const struct uplink *found = &topology->found[n % 2][n / 2];

            if (found->port == port)
                offer_label(uplink, found->plane, found->hops);
        }
        changed |= was->plane != uplink->plane || was->mbps != uplink->mbps;
    }
    changed |= uplink_set.count != topology->uplink_set.count;
    topology->uplink_set = uplink_set;
    return changed;
}

/*
 * Marks the local hosts, and keeps only the leaves that have a known host. Returns whether any leaf
 * is new.
 */
static bool classify_hosts(struct leaf_topology *topology, const struct sw *sw,
                           struct timeline *timeline)
{
    struct known_host *host;
    uint32_t kept = 0;
    bool changed = false;

    for (uint32_t i = 0; i < topology->leaf_count; i++)
        topology->leaves[i].host.version = 0;
    TAILQ_FOREACH (host, &timeline->hosts, link) {
        struct topology_leaf *leaf = topology_find_leaf(topology, host->leaf);

        host->local = host_is_local(sw, &host->address);
        if (host->local) {
            host->leaf = sw_info_read(sw).identity;
            host->mbps = host_mbps(sw, sw_tables(sw), &host->address);
        } else if (host->leaf == sw_info_read(sw).identity ||
                   (leaf && leaf->missed_rounds >= MAX_MISSED_ROUNDS)) {
            host->leaf = host->ask_at = 0;
        } else if (host->leaf) {
            changed |= !leaf && (leaf = add_leaf(topology, host->leaf));
            if (leaf)
                leaf->host = host->address;
        }
    }
    for (uint32_t i = 0; i < topology->leaf_count; i++)
        if (topology->leaves[i].host.version)
            topology->leaves[kept++] = topology->leaves[i];
    topology->leaf_count = kept;
    return changed;
}

/* Stores one uplink of a remote leaf. Returns whether it has changed. */
static bool update_remote_uplink(struct topology_leaf *leaf, const struct topology_reply *reply)
{
    struct uplink *entry = &leaf->uplink_set.uplinks[reply->entry];
    bool changed = leaf->uplink_set.count != reply->entry_count ||
                   entry->plane != reply->entry_plane || entry->mbps != reply->entry_mbps;

    if (leaf->uplink_set.count != reply->entry_count)
        leaf->received_entries = 0;
    leaf->received_entries |= UINT64_C(1) << reply->entry;
    leaf->missed_rounds = 0;
    leaf->digest = reply->digest;
    leaf->uplink_set.count = reply->entry_count;
    *entry = (struct uplink){reply->entry_plane, .mbps = reply->entry_mbps};
    return changed;
}

static void update_plane_label(struct leaf_topology *topology, const struct sw *sw,
                               const struct topology_query *query,
                               const struct topology_reply *reply)
{
    const struct route *route = route_to(sw, &query->destination);
    const struct member *member = route ? route_member(route, query->hop_id) : NULL;

    for (uint32_t i = 0; member && i < topology->uplink_set.count; i++) {
        if (topology->uplink_set.uplinks[i].port == member->hop->port) {
            topology->found[0][i].port = member->hop->port;
            offer_label(&topology->found[0][i], reply->arrival_plane, reply->arrival_hops + 1);
        }
    }
}

/* Processes the round's replies. Returns whether any remote leaf's uplinks have changed. */
static bool end_round(struct leaf_topology *topology, const struct sw *sw,
                      struct timeline *timeline, tick_t now)
{
    bool changed = false, is_full_round = false;

    for (uint32_t n = 0; n < topology->query_count; n++) {
        const struct topology_query *query = &topology->queries[n];
        const struct topology_reply *reply = topology_reply_find(sw, n, topology->round);
        struct known_host *host = timeline_host(timeline, &query->destination);
        struct topology_leaf *leaf = reply ? topology_find_leaf(topology, reply->leaf) : NULL;

        if (query->hop_id && !is_full_round) {
            memcpy(topology->found[1], topology->found[0], sizeof(topology->found[1]));
            memset(topology->found[0], 0, sizeof(topology->found[0]));
            for (uint32_t i = 0; i < topology->leaf_count; i++)
                topology->leaves[i].missed_rounds++;
            is_full_round = true;
            topology->full_rounds++;
        }
        if (reply && host) {
            host->leaf = reply->leaf;
            host->mbps = reply->host_mbps;
            host->tries = 0;
            host->ask_at = now + HOST_REFRESH_INTERVAL;
        }
        if (leaf && query->hop_id) {
            changed |= update_remote_uplink(leaf, reply);
            update_plane_label(topology, sw, query, reply);
        }
    }
    topology->query_count = 0;
    topology->locating = false;
    return changed;
}

/*
 * A local host's address for each IP version. Queries use it as their source, so that replies are
 * routed back to this leaf.
 */
struct query_sources {
    struct ip_address of[2];
};

static struct topology_query *add_query(struct leaf_topology *topology,
                                        const struct query_sources *query_sources,
                                        const struct ip_address *host)
{
    const struct ip_address *source = &query_sources->of[host->version == 6];
    uint32_t count = topology->query_count;

    if (!source->version || count == MAX_TOPOLOGY_QUERIES)
        return NULL;
    if (!(count & (count - 1))) {
        struct topology_query *more = reallocarray(topology->queries, 2 * count + 1, sizeof(*more));

        if (!more)
            return NULL;
        topology->queries = more;
    }
    topology->query_count++;
    topology->queries[count] = (struct topology_query){*source, *host, .dscp = DEFAULT_ROCE_DSCP};
    return &topology->queries[count];
}

static void query_leaf(struct leaf_topology *topology, const struct sw *sw,
                       const struct query_sources *query_sources, const struct topology_leaf *leaf)
{
    const struct route *route = route_to(sw, &leaf->host);
    uint64_t count =
        max_u64((uint64_t)QUERIES_PER_PATH * route->member_count, leaf->uplink_set.count);

    for (uint32_t i = 0; route->member_count && i < count; i++) {
        const struct hop *hop = route->members[i % route->member_count].hop;
        struct topology_query *query = !hop->vlan && hop_is_up(sw_tables(sw), hop)
                                           ? add_query(topology, query_sources, &leaf->host)
                                           : NULL;

        if (!query)
            continue;
        query->hop_id = hop->id;
        /* Rotate the entries over the paths, so that one dead path hides no entry. */
        query->entry = (uint8_t)(i + i / route->member_count + topology->round);
    }
}

/* Lowers `*next` to when another host is due. */
static void locate_hosts(struct leaf_topology *topology, const struct sw *sw,
                         struct timeline *timeline, const struct query_sources *query_sources,
                         tick_t now, tick_t *next)
{
    tick_t timeout = leaf_dead_interval(sw_config(sw), NULL);
    struct known_host *host;

    TAILQ_FOREACH (host, &timeline->hosts, link) {
        if (host->local || !query_sources->of[host->address.version == 6].version)
            continue;

        struct topology_query *query =
            host->ask_at <= now && topology->query_count < MAX_HOST_QUERIES
                ? add_query(topology, query_sources, &host->address)
                : NULL;
        if (query) {
            query->introduces = !host->leaf;
            topology->locating |= !host->leaf && !host->tries;
            host->ask_at =
                now + min_u64(timeout << min_u64(host->tries, 16), HOST_REFRESH_INTERVAL);
            host->tries += host->tries < UINT8_MAX;
        }
        *next = min_u64(*next, host->ask_at);
    }
}

/* A QP that an agent has just announced gets its paths probed before its first frame. */
static void probe_announced_qps(struct leaf_topology *topology, const struct sw *sw,
                                const struct announced_qps *qps, tick_t now)
{
    const struct announced_qp *each;

    TAILQ_FOREACH (each, &qps->list, link) {
        const struct forecast_qp *qp = &each->qp;
        struct topology_query *query =
            each->first_at >= topology->qps_probed_at && topology->query_count < MAX_HOST_QUERIES &&
                    host_is_local(sw, &qp->local) && !host_is_local(sw, &qp->peer)
                ? add_query(topology, &(struct query_sources){{qp->local, qp->local}}, &qp->peer)
                : NULL;

        if (query) {
            query->introduces = true;
            query->dscp = qp->dscp < DSCP_VALUES ? qp->dscp : DEFAULT_ROCE_DSCP;
        }
    }
    topology->qps_probed_at = now + 1;
}

static tick_t query_interval(const struct leaf_topology *topology, const struct sw *sw)
{
    uint64_t mbps = 1;

    for (uint32_t i = 0; i < topology->uplink_set.count; i++)
        mbps += topology->uplink_set.uplinks[i].mbps;
    return max_u64(QUERY_INTERVAL_TIMEOUTS * leaf_dead_interval(sw_config(sw), NULL),
                   (tick_t)topology->query_count * oam_exchange_bytes(6) * 8 * TICKS_PER_US / mbps *
                       QUERY_BANDWIDTH_DIVISOR);
}

static tick_t start_round(struct leaf_topology *topology, const struct sw *sw,
                          struct timeline *timeline, const struct announced_qps *qps, tick_t now)
{
    struct query_sources query_sources = {0};
    const struct known_host *host;
    tick_t next = TICK_NEVER;

    TAILQ_FOREACH (host, &timeline->hosts, link)
        if (host->local && route_to(sw, &host->address))
            query_sources.of[host->address.version == 6] = host->address;
    if (timeline->open_count)
        topology->idle = false;
    if (!topology->idle)
        locate_hosts(topology, sw, timeline, &query_sources, now, &next);
    probe_announced_qps(topology, sw, qps, now);
    if (!topology->idle && topology->query_at <= now) {
        for (uint32_t i = 0; i < topology->leaf_count; i++)
            query_leaf(topology, sw, &query_sources, &topology->leaves[i]);
        topology->query_at = now + query_interval(topology, sw);
    }
    if (!topology->query_count)
        return min_u64(next,
                       topology->leaf_count && !topology->idle ? topology->query_at : TICK_NEVER);
    topology->round++;
    topology->round_started_at = now;
    return now + topology_min_interval(sw);
}

tick_t topology_poll(struct leaf_topology *topology, const struct sw *sw, struct timeline *timeline,
                     const struct announced_qps *qps, tick_t now)
{
    bool ended = topology->query_count, changed = false;
    uint32_t answered = 0;

    while (answered < topology->query_count && topology_reply_find(sw, answered, topology->round))
        answered++;
    if (answered < topology->query_count &&
        now - topology->round_started_at < leaf_dead_interval(sw_config(sw), NULL)) {
        classify_hosts(topology, sw, timeline);
        return now + (now - topology->round_started_at) / 4;
    }
    if (ended)
        changed = end_round(topology, sw, timeline, now);
    changed |= classify_hosts(topology, sw, timeline);
    changed |= update_local_uplinks(topology, sw);
    for (struct topology_leaf *leaf = topology->leaves;
         leaf < topology->leaves + topology->leaf_count; leaf++) {
        changed |= !leaf->received_entries && !leaf->missed_rounds;
        /*
         * A leaf's own forecasts may just be late, so query an unknown leaf again soon, with
         * backoff.
         */
        if (topology_leaf_is_known(leaf))
            leaf->unknown_from = 0;
        else if (!leaf->unknown_from)
            leaf->unknown_from = now;
        if (ended && leaf->unknown_from)
            topology->query_at = min_u64(topology->query_at, now + (now - leaf->unknown_from) / 2);
    }
    if (ended || changed)
        topology->unstable_rounds =
            changed && topology->leaf_count ? topology->unstable_rounds + 1 : 0;
    if (changed && topology->unstable_rounds < 2 * MAX_UNSTABLE_ROUNDS)
        topology->query_at = now;
    return start_round(topology, sw, timeline, qps, now);
}

bool topology_is_unsettled(const struct leaf_topology *topology)
{
    return topology->query_count && (topology->locating || topology->unstable_rounds) &&
           topology->unstable_rounds < MAX_UNSTABLE_ROUNDS;
}

void topology_release(struct leaf_topology *topology)
{
    free(topology->leaves);
    free(topology->queries);
}
