#include "tools/lab/traffic/min_time.h"

#include <stdbool.h>
#include <stdlib.h>

int min_time_init(struct min_time *next_times, uint32_t item_count, struct error *error)
{
    next_times->item_count = item_count;
    next_times->entries = calloc(2 * next_times->item_count, sizeof(*next_times->entries));
    if (!next_times->entries)
        return error_no_memory(error);
    for (size_t i = 0; i < 2 * next_times->item_count; i++)
        next_times->entries[i].time = TICK_NEVER;
    return 0;
}

void min_time_free(struct min_time *next_times)
{
    free(next_times->entries);
}

static bool is_earlier(const struct min_time_entry *a, const struct min_time_entry *b)
{
    return a->time != b->time ? a->time < b->time : a->item < b->item;
}

void min_time_set(struct min_time *next_times, uint32_t item, tick_t time)
{
    struct min_time_entry *entries = next_times->entries;
    size_t at = next_times->item_count + item;

    entries[at] = (struct min_time_entry){time, item};
    for (; at > 1; at /= 2)
        entries[at / 2] = entries[is_earlier(&entries[at], &entries[at ^ 1]) ? at : at ^ 1];
}
