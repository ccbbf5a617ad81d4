/*
 * The kinds of event, and the words of `events`, as the switch and the CLI both read them. The
 * tables are constant, so any thread may call.
 */
#pragma once

#include "lib/config/setting.h"
#include "lib/tick.h"

enum event_kind {
    EVENT_PAUSE,
    EVENT_STORM,
    EVENT_DROP,
    EVENT_LINK,
    EVENT_MOVE,
    EVENT_TUNE,
    EVENT_CONFIG,
    EVENT_SWITCH,
    EVENT_KINDS,
};

extern const char *const event_kind_names[EVENT_KINDS + 1];

/* A key that was not given is SETTING_AUTO, if it has no other default. */
struct event_query {
    uint64_t kinds;    /* a bit for each */
    const char *ports; /* a list that points into the words, or null for all */
    uint64_t after;
    uint64_t last;
    tick_t since;
    /* These are the CLI's. */
    bool follow;
    uint64_t count; /* or SETTING_NONE */
    tick_t term;    /* likewise */
};

extern const struct setting event_settings[];

/* Fails with -EINVAL. */
int event_query_parse(const char *const *words, size_t count, struct event_query *query,
                      struct error *error);
