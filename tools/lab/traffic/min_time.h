/* Tracks the earliest of a fixed number of times. Ties go to the item with the lower number. */
#pragma once

#include "lib/error.h"
#include "lib/tick.h"

/* A tournament tree: entry N is the earlier of 2N and 2N + 1, and the leaves are the items. */
struct min_time {
    struct min_time_entry {
        tick_t time;
        uint32_t item;
    } *entries;
    size_t item_count;
};

/* Every item starts at TICK_NEVER. There is at least one. */
int min_time_init(struct min_time *next_times, uint32_t item_count, struct error *error);
void min_time_free(struct min_time *next_times);

void min_time_set(struct min_time *next_times, uint32_t item, tick_t time);

static inline struct min_time_entry min_time_first(const struct min_time *next_times)
{
    return next_times->entries[1];
}
