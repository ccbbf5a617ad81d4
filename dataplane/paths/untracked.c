#include "dataplane/paths/untracked.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"

/* Returns the next hop's bit in a host's set. Past MAX_PORTS next hops, bits are shared. */
static unsigned bit_of(struct far_leaves *leaves, uint32_t hop_id)
{
    for (unsigned n = 0; n < MAX_PORTS; n++) {
        unsigned bit = (hop_id + n) % MAX_PORTS;

        if (!leaves->hop_ids[bit])
            leaves->hop_ids[bit] = hop_id;
        if (leaves->hop_ids[bit] == hop_id)
            return bit;
    }
    return hop_id % MAX_PORTS;
}

/* Hashes over the live next hops in `hops`, or else over all. Leaves those in `hops`. */
static const struct hop *hash_within(struct worker *worker, const struct route *route,
                                     struct portset *hops, const struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    const struct portset before = *hops;
    struct member members[MAX_NEXT_HOPS];
    struct route narrowed = {.weighted = route->weighted, .members = members};

    *hops = (struct portset){0};
    for (unsigned takes_all = 0; takes_all < 2 && !narrowed.member_count; takes_all++) {
        for (unsigned i = 0; i < route->member_count; i++) {
            unsigned bit = bit_of(&worker->paths->leaves, route->members[i].hop->id);

            if (hop_is_up(worker->tables, route->members[i].hop) &&
                (takes_all || portset_has(&before, bit))) {
                members[narrowed.member_count++] = route->members[i];
                portset_add(hops, bit);
            }
        }
    }
    return route_hashed_hop(worker->tables, &narrowed,
                            flow_hash_of(worker->sw->hash_seed, frame_data(frame), &headers),
                            IGNORE_DRAINS);
}

static bool is_any_uplink_paused(const struct worker *worker, const struct route *route,
                                 uint8_t priorities)
{
    FOR_EACH_BIT (priority, priorities)
        for (const struct member *each = route->members;
             each < route->members + route->member_count; each++)
            if (uplink_is_paused(worker, hop_port(worker->tables, each->hop), (unsigned)priority))
                return true;
    return false;
}

/* Forgets the host's untracked frames if they have left the fabric. Returns its leaf, or null. */
static struct far_leaf *check_flush(struct worker *worker, const struct route *route,
                                    struct far_host *host, struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    struct flow_hdr flow_hdr = flow_hdr_of(frame_data(frame), &headers);
    tick_t aged_at = host->untracked_at + worker->tables->config->qps.ageing;
    struct far_leaf *leaf = NULL;
    bool no_leaf = true;

    flow_hdr.priority = meta_of(frame)->priority;
    leaf = far_leaves_find(worker, route, &flow_hdr, frame_is_from_fabric(worker->tables, frame),
                           &no_leaf);
    if (worker->now < aged_at)
        return leaf;

    uint8_t left = host->untracked;
    if (no_leaf && !is_any_uplink_paused(worker, route, left))
        left = 0;
    FOR_EACH_BIT (priority, leaf ? left : 0)
        if (leaf->flushed_at[priority] > host->untracked_at)
            left &= (uint8_t)~(1U << priority);
    if (leaf && left & ~leaf->to_flush)
        leaf_ask_flush(leaf, left, worker->now);
    host->untracked = left;
    return leaf;
}

const struct hop *untracked_route(struct worker *worker, const struct route *route,
                                  struct rte_mbuf *frame)
{
    struct far_leaves *leaves = &worker->paths->leaves;
    const struct ip_address destination = frame_destination(frame);
    struct far_host *host = far_leaves_host(leaves, &destination, true);
    unsigned priority = meta_of(frame)->priority;
    /* With one next hop there is nothing to decide yet, so no far leaf is searched for. */
    struct far_leaf *leaf =
        route->member_count > 1 ? check_flush(worker, route, host, frame) : NULL;

    if (!host->untracked)
        host->untracked_hops = (struct portset){0};
    host->untracked |= (uint8_t)(1U << priority);
    host->untracked_at = host->used_at = worker->now;
    leaves->flush_dscps[priority] = frame_headers(frame).traffic_class >> DSCP_SHIFT;
    if (leaf)
        leaf_ask_flush(leaf, host->untracked, worker->now + worker->tables->config->qps.ageing);
    return hash_within(worker, route, &host->untracked_hops, frame);
}

const struct hop *untracked_earlier_hop(struct worker *worker, const struct route *route,
                                        struct rte_mbuf *frame)
{
    const struct ip_address destination = frame_destination(frame);
    struct far_host *host = far_leaves_host(&worker->paths->leaves, &destination, false);

    if (host && host->untracked)
        check_flush(worker, route, host, frame);
    if (host && host->untracked)
        return hash_within(worker, route, &host->untracked_hops, frame);
    /* The host's entry may have been displaced. */
    return worker->now < worker->overflow_until
               ? hash_within(worker, route, &(struct portset){0}, frame)
               : NULL;
}
