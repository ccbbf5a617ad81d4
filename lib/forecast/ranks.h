/* The addresses that ranks have announced for themselves. Bounded, and for one thread. It starts
 * zeroed. */
#pragma once

#include "lib/forecast/forecast.h"

#define MAX_RANKS 131072
#define RANK_WAYS 8 /* a full bucket forgets the rank that was heard longest ago */

struct ranks {
    struct known_rank {
        uint64_t id;
        tick_t heard_at;
        struct ip_address address;
    } *each;
};

/* Fails with -ENOMEM. */
int ranks_set(struct ranks *ranks, uint64_t id, const struct ip_address *address, tick_t now,
              struct error *error);

/* Or null. */
const struct ip_address *ranks_find(const struct ranks *ranks, uint64_t id);
void ranks_release(struct ranks *ranks);
