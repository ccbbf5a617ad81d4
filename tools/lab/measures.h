/*
 * Reads a run's counters: into series as it goes, and into its results at the end. The run owns the
 * state, on its one thread.
 */
#pragma once

#include "dataplane/counters.h"
#include "tools/lab/flows.h"

#define LINK_LOSS_KINDS 3

/* Owns all that `results` points to, except its flows and its texts. */
struct measures {
    struct flows *flows;
    struct link_sampler *sampler;
    struct timer timer;
    struct link_result *links;
    struct link_name *link_names;
    const char **groups;
    struct job_result *jobs;
    struct iteration_result *iterations;
    struct named_count drops[DROP_REASONS + LINK_LOSS_KINDS];
    struct named_count extras[6];
};

/* Release it whether or not this fails. */
int measures_init(struct measures *measures, struct flows *flows, struct error *error);
void measures_release(struct measures *measures);

/* Once, at the end. Fills in all but the title, seed, arguments, configuration and outcome. */
int measures_finish(struct measures *measures, struct results *results, struct error *error);
