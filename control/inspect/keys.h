/*
 * Parses the keys of captures, traces, recordings and faults into the dataplane's types. It keeps
 * no state, so any thread may call. Failures are -EINVAL.
 */
#pragma once

#include "dataplane/inspect/filter.h"
#include "lib/api/commands.h"

/* Calls `take` for each item of a comma-separated list. Errors begin with `key`. */
int keys_parse_list(const char *key, const char *list,
                    int (*take)(void *context, const char *item, struct error *error),
                    void *context, struct error *error);

/* A null `list` gives every port. */
int keys_parse_ports(const struct config *config, const char *key, const char *list,
                     struct portset *ports, struct error *error);

/* On success the caller owns the filter's program. */
int keys_parse_filter(const struct config *config, const struct filter_keys *keys,
                      struct frame_filter *filter, struct error *error);

/* `now` + `duration`, or TICK_NEVER if the duration is unlimited. */
static inline tick_t keys_end_time(tick_t now, tick_t duration)
{
    return duration == SETTING_NONE ? TICK_NEVER : now + duration;
}
