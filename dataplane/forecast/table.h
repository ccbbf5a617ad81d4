/*
 * The forecast table, which control compiles for the workers: transfers to reserve paths for,
 * incasts, and host pairs to count. It is published by RCU with the tables, and never changes after
 * that, so any thread may read it. With no forecasts there is none.
 */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/qp/qp_table.h"

#define YIELD_DIVISOR 32 /* a host that yields may send for this part of the time */

struct pair_entry {
    uint64_t addresses; /* from address_pair */
    tick_t gap;         /* the least silence between two bursts */
    uint32_t tally;     /* 1 + the index of the pair's byte counter, or 0 */
    uint32_t fan_in;    /* of the forecast incast that the pair is part of, or 0 */
    bool is_unmarked;   /* a trusted transfer is due between them, and is no incast */
    bool used;
};

/* Traffic from one of our hosts that is about to start, or has. Its `qp` may be 0, for all. */
struct announced_stream {
    struct flow_hdr flow_hdr;
    uint32_t fan_out; /* how many leave its host together; 0 if only its far leaf is to be found */
    uint8_t first_path; /* 1 + the member of its route to ask for, if it has never had one */
};

/* One allocation. Tables with the same content have the same bytes from `pair_mask` on. */
struct forecast_table {
    unsigned users; /* reference count, used only by control */
    size_t bytes;
    struct pair_entry *pairs; /* open addressing */
    struct announced_stream *streams;

    uint32_t pair_mask, stream_count;
    bool has_incasts;
    uint8_t yielding[MAX_PORTS]; /* the priorities of each port's host that wait for their turn */
};

/* Returns an empty table with room for so many, or null if memory ran out. Free it with free(). */
struct forecast_table *forecast_table_make(size_t pairs, size_t streams);

/* Either may be null. */
bool forecast_table_equal(const struct forecast_table *a, const struct forecast_table *b);

/* Returns the entry for these hosts, or else the unused slot where it belongs. */
static inline struct pair_entry *forecast_table_pair(const struct forecast_table *forecast_table,
                                                     uint64_t addresses)
{
    for (uint32_t at = qp_hash((struct qp_key){.addresses = addresses});; at++) {
        struct pair_entry *pair = &forecast_table->pairs[at & forecast_table->pair_mask];

        if (!pair->used || pair->addresses == addresses)
            return pair;
    }
}

/* Returns what address_pair gives for frames from `source` to `destination`. */
uint64_t pair_entry_key(const struct ip_address *source, const struct ip_address *destination);
