#include "dataplane/stats/paths.h"

#include "dataplane/paths/paths.h"

static const char *const state_names[] = {
    [PATH_STATE_UP] = "up",
    [PATH_STATE_DRAINED] = "drained",
    [PATH_STATE_DEAD] = "dead",
    [PATH_STATE_DOWN] = "down",
};

static struct far_leaf_stats read_leaf(const struct far_leaf *leaf)
{
    uint64_t id = leaf ? READ_ONCE(leaf->id) : 0;

    return id ? (struct far_leaf_stats){id, leaf_host(leaf), READ_ONCE(leaf->round_trip), leaf}
              : (struct far_leaf_stats){0};
}

size_t far_leaf_stats_read_all(const struct sw *sw, unsigned worker,
                               struct far_leaf_stats leaves[MAX_LEAVES])
{
    const struct far_leaves *table = &sw->workers[worker].paths->leaves;
    size_t count = 0;

    for (uint32_t n = 0; n < READ_ONCE(table->count); n++) {
        leaves[count] = read_leaf(&table->leaves[n]);
        count += leaves[count].id != 0;
    }
    return count;
}

struct far_leaf_stats far_leaf_stats_of_host(const struct sw *sw, unsigned worker,
                                             const struct ip_address *host)
{
    return read_leaf(far_leaves_lookup(&sw->workers[worker].paths->leaves, host));
}

struct path_stats path_stats_read(const struct sw *sw, const struct far_leaf_stats *leaf,
                                  const struct hop *hop, tick_t now)
{
    const struct far_path *path = leaf_path(leaf->entry, hop->id);
    struct path_stats stats = {.state = state_names[path_state_of(sw->tables, leaf->entry, hop)]};

    const unsigned port = hop_known_port(sw->tables, hop);
    if (port != NO_PORT)
        stats.reserved = link_use_of(READ_ONCE(sw->reservations->link_mbps[SIDE_EGRESS][port]), 0,
                                     0, link_speed_mbps(sw->tables, port))
                             .others *
                         (SHARE_ONE / LINK_ONE);
    if (!path)
        return stats;
    stats.probed = true;
    stats.loss = READ_ONCE(path->loss);
    stats.measured = READ_ONCE(path->measured);
    stats.pausing = READ_ONCE(path->pausing);
    stats.delay = stats.measured ? leaf_delay(leaf->entry, path, now) : 0;
    stats.last_link_bps = READ_ONCE(path->last_link_bps);
    stats.load = READ_ONCE(path->load);
    return stats;
}
