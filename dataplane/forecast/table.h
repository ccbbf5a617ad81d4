/*
 * What control has made of forecasts, for the workers: paths, reservations, incasts, the host
 * pairs to count, and questions for the other leaves. It is part of the tables, and like them never
 * changes once published. With no forecasts there is none.
 */
#pragma once

#include "dataplane/qp/qp_table.h"
#include "lib/config/config.h"

#define RESERVED_ONE 128 /* a whole link */

/* For the frames from one host to another; or, with a `qp`, for the path of those of one QP. */
struct pair_entry {
    uint64_t addresses; /* as address_pair has them */
    tick_t gap;         /* a silence that parts two bursts */
    uint32_t qp;
    uint32_t tally;  /* 1 + its place, or 0 */
    uint32_t hop_id; /* or 0 */
    uint32_t fan_in; /* of an incast that they are about to be part of, or 0 */
    uint8_t used;
    uint8_t lasting;      /* worth moving in mid-flow */
    uint8_t acknowledges; /* the path is only for ACKs */
};

/* A leaf's link to a plane: a spine, and whatever else the same uplinks of all leaves reach. */
struct uplink {
    uint32_t plane; /* a label; see control/forecast/topology.h */
    uint32_t mbps;
    uint16_t port;
    uint16_t hops; /* that the label has come */
};

struct uplink_set {
    uint32_t count;
    struct uplink uplinks[MAX_NEXT_HOPS];
};

struct topology_query {
    struct ip_address source, destination;
    uint8_t dscp;
    uint8_t entry;       /* of the far leaf's card */
    uint32_t hop_id;     /* or 0 for any */
    uint32_t introduces; /* the workers are to find its leaf too, before any frame goes there */
};

/* One block from forecast_table_make. Two that say the same are equal from `edition` on. */
struct forecast_table {
    unsigned users; /* control's count of the tables that share it */
    size_t bytes;
    struct pair_entry *pairs; /* open addressing */
    uint64_t *leaves;         /* sorted identities of those that have reservations */
    struct topology_query *queries;
    uint8_t *far_reserved; /* by leaf, then by our port: of the downlink that the port leads to */

    uint32_t edition; /* of the paths */
    uint32_t round;   /* of the questions */
    uint32_t pair_mask, leaf_count, query_count, port_count;
    uint64_t digest; /* of the path_plan that control proposes */
    bool has_incasts;
    uint8_t reserved[MAX_PORTS];
    struct uplink_set uplink_set;
};

/* Zeroed but for its sizes, or null. Free it with free(). */
struct forecast_table *forecast_table_make(size_t pairs, size_t leaves, size_t queries,
                                           size_t ports);

/* Either may be null. */
bool forecast_table_equal(const struct forecast_table *a, const struct forecast_table *b);

/* Its entry, or the free one that it would take. */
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

/* As address_pair gives for their frames. */
uint64_t pair_entry_key(const struct ip_address *source, const struct ip_address *destination);
