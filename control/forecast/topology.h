/*
 * The fabric as a leaf finds it by asking: which leaf each host is behind, and which uplinks each
 * leaf has. Nothing is asked of the switches between them.
 *
 * Uplinks that lead to one another are a *plane*. Each uplink starts with a label of its own, and
 * takes any lower one that it finds at the far end of a path, so all of a plane come to share one.
 */
#pragma once

#include "dataplane/stats/forecast.h"
#include "lib/forecast/announced_qps.h"
#include "lib/forecast/timeline.h"

#define TOPOLOGY_MAX_LEAVES 128

struct topology_leaf {
    uint64_t id;
    struct ip_address host;       /* any that is behind it */
    struct uplink_set uplink_set; /* only planes and speeds */
    uint64_t digest;              /* of the path_plan that it proposes */
    uint64_t received_entries;    /* a bit for each entry */
    tick_t unknown_from;          /* or 0 */
    uint32_t missed_rounds;       /* rounds in a row */
};

/* Starts zeroed, and belongs to the control thread. */
struct leaf_topology {
    struct uplink_set uplink_set; /* this leaf's */
    struct topology_leaf *leaves; /* the others, by id */
    struct uplink found[2]
                       [MAX_NEXT_HOPS]; /* for each of ours, in the last round and the one before */
    uint32_t leaf_count;

    struct topology_query *queries; /* of the round under way */
    uint32_t query_count, round;
    uint32_t full_rounds;     /* rounds that have asked every leaf */
    uint32_t unstable_rounds; /* rounds in a row that have changed something */
    bool idle;                /* for its owner to set while no forecast is of any account */
    bool locating;            /* the round asks after hosts for the first time */
    tick_t round_started_at, query_at, qps_probed_at;
};

/* Takes in replies, and may start a round of questions. Returns when to call it next. */
tick_t topology_poll(struct leaf_topology *topology, const struct sw *sw, struct timeline *timeline,
                     const struct announced_qps *qps, tick_t now);

/* Whether a plan is better put off until the replies to come are in. */
bool topology_is_unsettled(const struct leaf_topology *topology);

/* Whether the whole of its card has been heard. */
static inline bool topology_leaf_is_known(const struct topology_leaf *leaf)
{
    return leaf->uplink_set.count &&
           (unsigned)__builtin_popcountll(leaf->received_entries) >= leaf->uplink_set.count;
}

/* Null unless it is another leaf, and known. */
struct topology_leaf *topology_find_leaf(const struct leaf_topology *topology, uint64_t id);
void topology_release(struct leaf_topology *topology);

/* The least time between two looks at forecasts. */
tick_t topology_min_interval(const struct sw *sw);
