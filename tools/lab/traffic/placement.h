/* Which host runs each rank of a job. */
#pragma once

#include "tools/lab/traffic/source.h"

enum rank_placement_kind {
    PLACEMENT_PACKED,
    PLACEMENT_SPREAD,
    PLACEMENT_RANDOM,
};

struct rank_placement {
    unsigned kind;
    uint64_t ranks; /* or SETTING_AUTO */
    bool share_hosts;
};

/*
 * Chooses from the section's `hosts`. Without share_hosts, later jobs cannot use the chosen hosts.
 */
int place_ranks(const struct rank_placement *placement, struct traffic_source *source,
                struct source_setup *setup, struct host_list *list, struct error *error);
