/*
 * The forecast table, which control compiles for the workers: planned paths, reserved bandwidth,
 * incasts, host pairs to count, and topology queries. It is published by RCU with the tables, and
 * never changes after that, so any thread may read it. With no forecasts there is none.
 */
#pragma once

#include "dataplane/qp/qp_table.h"
#include "lib/config/config.h"

#define RESERVED_ONE 128 /* a whole link */

/* The entry for a pair of hosts; or, if `qp` is not 0, the planned path of one of its QPs. */
struct pair_entry {
    uint64_t addresses; /* from address_pair */
    tick_t gap;         /* the least silence between two bursts */
    uint32_t qp;
    uint32_t tally;  /* 1 + the index of the pair's byte counter, or 0 */
    uint32_t hop_id; /* the planned next hop, or 0 */
    uint32_t fan_in; /* of the forecast incast that the pair is part of, or 0 */
    uint8_t used;
    uint8_t lasting;      /* the traffic lasts long enough to be worth a move while it flows */
    uint8_t acknowledges; /* the path is only for ACKs */
};

/* A leaf's link to a plane: a spine, and whatever else the same uplinks of all leaves reach. */
struct uplink {
    uint32_t plane; /* a label; see control/forecast/topology.h */
    uint32_t mbps;
    uint16_t port;
    uint16_t hops; /* how many hops the label has travelled */
};

struct uplink_set {
    uint32_t count;
    struct uplink uplinks[MAX_NEXT_HOPS];
};

struct topology_query {
    struct ip_address source, destination;
    uint8_t dscp;
    uint8_t entry;       /* which entry of the far leaf's uplink_set to report */
    uint32_t hop_id;     /* or 0 for any */
    uint32_t introduces; /* workers also discover the far leaf, ahead of any traffic */
};

/* One allocation. Tables with the same content have the same bytes from `edition` on. */
struct forecast_table {
    unsigned users; /* reference count, used only by control */
    size_t bytes;
    struct pair_entry *pairs; /* open addressing */
    uint64_t *leaves;         /* sorted ids of the far leaves that have reserved bandwidth */
    struct topology_query *queries;
    /* By leaf, then by our port: the reserved share of that path's last link. */
    uint8_t *far_reserved;

    uint32_t edition; /* of the path plan */
    uint32_t round;   /* of the topology queries */
    uint32_t pair_mask, leaf_count, query_count, port_count;
    uint64_t digest; /* of the path_plan that control proposes */
    bool has_incasts;
    uint8_t reserved[MAX_PORTS];
    struct uplink_set uplink_set;
};

/* Returns an empty table, or null if memory ran out. Free it with free(). */
struct forecast_table *forecast_table_make(size_t pairs, size_t leaves, size_t queries,
                                           size_t ports);

/* Either may be null. */
bool forecast_table_equal(const struct forecast_table *a, const struct forecast_table *b);

/* Returns the entry for this key, or else the unused slot where it belongs. */
static inline struct pair_entry *forecast_table_pair(const struct forecast_table *forecast_table,
                                                     uint64_t addresses, uint32_t qp)
{
    for (uint32_t at = qp_hash((struct qp_key){.addresses = addresses, .rest = qp});; at++) {
        struct pair_entry *pair = &forecast_table->pairs[at & forecast_table->pair_mask];

        if (!pair->used || (pair->addresses == addresses && pair->qp == qp))
            return pair;
    }
}

/* The shares of the downlinks to a leaf that are reserved, by our port; or null. */
uint8_t *forecast_table_far_reserved(const struct forecast_table *forecast_table, uint64_t leaf);

/* Returns what address_pair gives for frames from `source` to `destination`. */
uint64_t pair_entry_key(const struct ip_address *source, const struct ip_address *destination);
