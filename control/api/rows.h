/*
 * Helpers that build a reply's JSON rows key by key. They keep no state, and the caller owns the
 * rows. Putting a value in a null row, from a failed allocation, frees the value.
 */
#pragma once

#include <stdbool.h>

#include "lib/api/ipc.h"
#include "lib/tick.h"

static inline json_t *add_row(json_t *rows)
{
    json_t *row = json_object();

    return json_array_append_new(rows, row) ? NULL : row;
}

static inline void put(json_t *row, const char *key, json_t *value)
{
    json_object_set_new_nocheck(row, key, value);
}

static inline void put_count(json_t *row, const char *key, uint64_t count)
{
    put(row, key, json_integer((json_int_t)count));
}

/* Zero stands for "none". */
static inline void put_optional(json_t *row, const char *key, uint64_t count)
{
    put(row, key, count ? json_integer((json_int_t)count) : json_null());
}

static inline void put_time(json_t *row, const char *key, tick_t ticks)
{
    put_count(row, key, ticks / TICKS_PER_NS);
}

static inline void put_flag(json_t *row, const char *key, bool flag)
{
    put(row, key, json_boolean(flag));
}

static inline void put_text(json_t *row, const char *key, const char *text)
{
    put(row, key, text ? ipc_text(text) : json_null());
}
