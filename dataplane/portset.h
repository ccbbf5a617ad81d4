/* A set of ports, so that a poll visits only those with work. */
#pragma once

#include "lib/config/config.h"

struct portset {
    uint64_t words[MAX_PORTS / 64];
};

static inline void portset_add(struct portset *set, unsigned port)
{
    set->words[port / 64] |= UINT64_C(1) << (port % 64);
}

static inline void portset_remove(struct portset *set, unsigned port)
{
    set->words[port / 64] &= ~(UINT64_C(1) << (port % 64));
}

static inline bool portset_has(const struct portset *set, unsigned port)
{
    return set->words[port / 64] >> (port % 64) & 1;
}

static inline bool portset_is_empty(const struct portset *set)
{
    uint64_t any = 0;

    for (size_t word = 0; word < ARRAY_SIZE(set->words); word++)
        any |= set->words[word];
    return !any;
}

/* Visits the members, which must all be below `limit`. The body may remove the current member. */
#define FOR_EACH_PORT(port, set, limit)                                                            \
    for (unsigned port##_base = 0, port; port##_base < (limit); port##_base += 64)                 \
        for (uint64_t port##_left = (set)->words[port##_base / 64];                                \
             port##_left && ((port) = port##_base + (unsigned)__builtin_ctzll(port##_left), 1);    \
             port##_left &= port##_left - 1)
