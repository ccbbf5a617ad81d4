/* What the workers' probes have found of far leaves and the paths to them. For the control thread.
 */
#pragma once

#include "dataplane/paths/far_leaf.h"
#include "dataplane/switch.h"

/* A far leaf as one worker knows it. All is zero for a leaf that is not known. */
struct far_leaf_stats {
    uint64_t id;
    struct ip_address host;       /* any that is behind it */
    tick_t round_trip;            /* the shortest */
    const struct far_leaf *entry; /* only for path_stats_read */
};

/* The path to a far leaf through one next hop. */
struct path_stats {
    const char *state; /* "up", "drained", "dead" or "down" */
    uint32_t reserved; /* of our own link, by all reservations, in SHARE_ONE */
    bool probed;
    uint32_t loss; /* of probes, in SHARE_ONE */

    bool measured; /* a probe has been echoed, so the rest is valid */
    bool pausing;  /* the far leaf has paused the path */
    tick_t delay;
    uint64_t last_link_bps;
    uint32_t load; /* of the last link, in SHARE_ONE */
};

/* Copies the leaves that a worker knows, and returns how many there are. */
size_t far_leaf_stats_read_all(const struct sw *sw, unsigned worker,
                               struct far_leaf_stats leaves[MAX_LEAVES]);

/* The leaf that a worker has found `host` to be behind. */
struct far_leaf_stats far_leaf_stats_of_host(const struct sw *sw, unsigned worker,
                                             const struct ip_address *host);

/* For a leaf that is not known, only `state` is set. */
struct path_stats path_stats_read(const struct sw *sw, const struct far_leaf_stats *leaf,
                                  const struct hop *hop, tick_t now);
