#include "lib/tune/cache.h"

#include <math.h>

#define MATCH_RATIO 1.6        /* of fan-in, and of throughput */
#define MATCH_MOVED_SHARE 0.25 /* the share of the bytes that may be in other groups */

struct traffic_kind traffic_kind_of(const struct tune_sample *sample,
                                    const struct tune_metrics *measure)
{
    struct tune_record total = sample_total(sample);
    struct traffic_kind kind = {fmax(record_fan_in(&total), 1), measure->throughput_bps + 1, {0}};

    for (unsigned i = 0; i < sample->count; i++)
        kind.shares[i] = (double)sample->records[i].bytes / ((double)total.bytes + 1);
    return kind;
}

static bool are_near(double a, double b)
{
    return a < MATCH_RATIO * b && b < MATCH_RATIO * a;
}

bool traffic_kinds_match(const struct traffic_kind *a, const struct traffic_kind *b)
{
    double moved = 0;

    for (unsigned i = 0; i < TUNE_MAX_GROUPS; i++)
        moved += fabs(a->shares[i] - b->shares[i]) / 2;
    return moved < MATCH_MOVED_SHARE && are_near(a->fan_in, b->fan_in) &&
           are_near(a->throughput_bps, b->throughput_bps);
}

struct tune_cache_entry *tune_cache_find(struct tune_cache *cache, const struct traffic_kind *kind)
{
    for (struct tune_cache_entry *each = cache->kinds; each < cache->kinds + TUNE_CACHE_ENTRIES;
         each++) {
        if (each->used_at && (traffic_kinds_match(kind, &each->under_best) ||
                              traffic_kinds_match(kind, &each->under_start))) {
            each->used_at = ++cache->uses;
            return each;
        }
    }
    return NULL;
}

struct tune_cache_entry *tune_cache_store(struct tune_cache *cache,
                                          const struct tune_cache_entry *entry)
{
    struct tune_cache_entry *place = tune_cache_find(cache, &entry->under_start);

    if (!place) {
        place = cache->kinds;
        for (struct tune_cache_entry *each = place; each < cache->kinds + TUNE_CACHE_ENTRIES;
             each++)
            if (each->used_at < place->used_at)
                place = each;
    }
    *place = *entry;
    place->used_at = ++cache->uses;
    return place;
}

unsigned tune_cache_count(const struct tune_cache *cache)
{
    unsigned count = 0;

    for (unsigned i = 0; i < TUNE_CACHE_ENTRIES; i++)
        count += cache->kinds[i].used_at != 0;
    return count;
}
