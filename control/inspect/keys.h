/* From the text of an instrument's keys to what the dataplane takes. Failures are -EINVAL. */
#pragma once

#include "dataplane/inspect/filter.h"
#include "lib/api/commands.h"

/* Hands `take` each item of a list with commas between. Errors begin with `key`. */
int keys_parse_list(const char *key, const char *list,
                    int (*take)(void *context, const char *item, struct error *error),
                    void *context, struct error *error);

/* A null `list` gives every port. */
int keys_parse_ports(const struct config *config, const char *key, const char *list,
                     struct portset *ports, struct error *error);

/* On success the caller owns the filter's program. */
int keys_parse_filter(const struct config *config, const struct filter_keys *keys,
                      struct frame_filter *filter, struct error *error);

/* When something that begins now and lasts `duration`, which may be unlimited, ends. */
static inline tick_t keys_end_time(tick_t now, tick_t duration)
{
    return duration == SETTING_NONE ? TICK_NEVER : now + duration;
}
