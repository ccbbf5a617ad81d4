#include "lib/forecast/ranks.h"

#include <stdlib.h>

#include "lib/random.h"

/* The rank's own entry, or else the one that it would replace. */
static struct known_rank *entry_for(const struct ranks *ranks, uint64_t id)
{
    struct known_rank *bucket = &ranks->each[mix64(id) % (MAX_RANKS / RANK_WAYS) * RANK_WAYS],
                      *oldest = bucket;

    for (struct known_rank *each = bucket; each < bucket + RANK_WAYS; each++) {
        if (each->id == id)
            return each;
        if (each->heard_at < oldest->heard_at)
            oldest = each;
    }
    return oldest;
}

int ranks_set(struct ranks *ranks, uint64_t id, const struct ip_address *address, tick_t now,
              struct error *error)
{
    if (!ranks->each && !(ranks->each = calloc(MAX_RANKS, sizeof(*ranks->each))))
        return error_no_memory(error);
    *entry_for(ranks, id) = (struct known_rank){id, now | 1, *address};
    return 0;
}

const struct ip_address *ranks_find(const struct ranks *ranks, uint64_t id)
{
    const struct known_rank *entry = ranks->each ? entry_for(ranks, id) : NULL;

    return entry && entry->id == id ? &entry->address : NULL;
}

void ranks_release(struct ranks *ranks)
{
    free(ranks->each);
    ranks->each = NULL;
}
