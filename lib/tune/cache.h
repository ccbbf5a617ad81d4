/*
 * An LRU cache of the best setting found for each kind of traffic. A tuner owns it, on one thread.
 */
#pragma once

#include "lib/tune/interval.h"
#include "lib/tune/sample.h"

#define TUNE_CACHE_ENTRIES 16 /* beyond this, the least recently used is evicted */

struct traffic_kind {
    double fan_in;
    double throughput_bps;
    double shares[TUNE_MAX_GROUPS]; /* of the bytes */
};

struct traffic_kind traffic_kind_of(const struct tune_sample *sample,
                                    const struct tune_metrics *measure);
bool traffic_kinds_match(const struct traffic_kind *a, const struct traffic_kind *b);

struct tune_cache_entry {
    /* The same traffic measures differently under the start and under the best setting. */
    struct traffic_kind under_start, under_best;
    struct tune_setting setting;
    struct tune_metrics start, best;
    struct score_interval interval;
    uint64_t used_at; /* 0 if it is free */
};

/* Starts zeroed. */
struct tune_cache {
    struct tune_cache_entry kinds[TUNE_CACHE_ENTRIES];
    uint64_t uses;
};

/* Returns the entry that matches `kind` and marks it used, or null. */
struct tune_cache_entry *tune_cache_find(struct tune_cache *cache, const struct traffic_kind *kind);
struct tune_cache_entry *tune_cache_store(struct tune_cache *cache,
                                          const struct tune_cache_entry *entry);
unsigned tune_cache_count(const struct tune_cache *cache);
