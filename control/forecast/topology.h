/*
 * Topology discovery by queries between leaves: which leaf each host is behind, and which uplinks
 * each leaf has. The switches between leaves are not queried. The planner owns the state. For the
 * control thread.
 *
 * Uplinks that lead to one another form a *plane*. Each uplink starts with its own label, and
 * adopts any lower label that it finds at the far end of a path, so a plane's uplinks converge on
 * one label.
 */
#pragma once

#include "dataplane/stats/forecast.h"
#include "lib/forecast/announced_qps.h"
#include "lib/forecast/timeline.h"

#define TOPOLOGY_MAX_LEAVES 128

struct topology_leaf {
    uint64_t id;
    struct ip_address host;       /* any host behind this leaf */
    struct uplink_set uplink_set; /* only planes and speeds */
    uint64_t digest;              /* of the path plan that it proposes */
    uint64_t received_entries;    /* a bit for each entry */
    tick_t unknown_from;          /* since when its uplinks have been incomplete, or 0 */
    uint32_t missed_rounds;       /* rounds in a row */
};

/* Starts zeroed, and belongs to the control thread. */
struct leaf_topology {
    struct uplink_set uplink_set; /* this leaf's */
    struct topology_leaf *leaves; /* the others, by id */
    /* The best label seen through each local uplink, in the last full round and the one before. */
    struct uplink found[2][MAX_NEXT_HOPS];
    uint32_t leaf_count;

    struct topology_query *queries; /* of the round under way */
    uint32_t query_count, round;
    uint32_t full_rounds;     /* rounds that have asked every leaf */
    uint32_t unstable_rounds; /* rounds in a row that have changed something */
    bool idle;                /* set by the planner while no forecast is pending */
    bool locating;            /* the round has the first query for some host */
    tick_t round_started_at, query_at, qps_probed_at;
};

/* Processes replies, and may start a round of queries. Returns when to call it next. */
tick_t topology_poll(struct leaf_topology *topology, const struct sw *sw, struct timeline *timeline,
                     const struct announced_qps *qps, tick_t now);

/* Whether planning should wait for the outstanding replies. */
bool topology_is_unsettled(const struct leaf_topology *topology);

/* Whether all of the leaf's uplinks have been received. */
static inline bool topology_leaf_is_known(const struct topology_leaf *leaf)
{
    return leaf->uplink_set.count &&
           (unsigned)__builtin_popcountll(leaf->received_entries) >= leaf->uplink_set.count;
}

/* Null unless it is another leaf, and known. */
struct topology_leaf *topology_find_leaf(const struct leaf_topology *topology, uint64_t id);
void topology_release(struct leaf_topology *topology);

/* The minimum time between two passes of the planner. */
tick_t topology_min_interval(const struct sw *sw);
