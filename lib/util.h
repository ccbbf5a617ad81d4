/* Small macros that every module uses. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* As UNLIKELY, but so rare that a branch is cheaper than a conditional move. */
#define RARELY(condition) __builtin_expect_with_probability(!!(condition), 0, 0.9999)
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define CACHE_LINE 64

/* An assertion on the per-frame path. Only debug and sanitised builds evaluate it. */
#ifdef ROCESW_DEBUG_ASSERTS
#define DEBUG_ASSERT(condition) assert(condition)
#else
#define DEBUG_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

/* Runs its body with `bit` set to the index of each one in `mask`, lowest first. */
#define FOR_EACH_BIT(bit, mask)                                                                    \
    for (uint64_t bit##_left = (mask), bit = 0;                                                    \
         bit##_left && ((bit) = (uint64_t)__builtin_ctzll(bit##_left), 1);                         \
         bit##_left &= bit##_left - 1)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* For sorting. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* For qsort and bsearch, of items that begin with a uint64_t. */
static inline int compare_words(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* a - b, or 0 where that would be negative. */
static inline uint64_t sub_floor(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t div_round_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}
