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

/*
 * As config_change_all, but fails at once with -EWOULDBLOCK where that would take time by the size
 * of the tables: for a change to one of them, or to the addresses that they are checked against.
 */
int config_change_settings(const struct config *base, const struct ini_source *changes,
                           size_t count, struct config **config, struct error *error);

/* Makes `loaded` again, with each port that `running` has too at the index that it has there. */
int config_keep_indexes(const struct config *running, const struct config *loaded,
                        struct config **config, struct error *error);

/*
 * `changed` and `current` were both made from `base`, and `current` has the same tables, ports and
 * addresses as `base`. Makes a configuration with the changes of both, or fails with -EWOULDBLOCK
 * if they have changed the same section.
 */
int config_merge(const struct config *base, const struct config *changed,
                 const struct config *current, struct config **config, struct error *error);
