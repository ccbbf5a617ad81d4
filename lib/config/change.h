/*
 * What lets a running switch change a configuration that has large tables ([routes] and
 * [neighbors]) in a time that does not depend on them. Any thread may call.
 */
#pragma once

#include "lib/config/config.h"

/* Takes another reference, which config_free drops. */
struct config *config_hold(const struct config *config);

/* The routes and neighbours. */
static inline size_t config_table_entries(const struct config *config)
{
    return config->route_count + config->neighbor_count;
}
