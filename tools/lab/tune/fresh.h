/*
 * Checks a search's result on seeds that no trial had, by running the start and the result's files.
 * The caller owns the check, on one thread.
 */
#pragma once

#include "lib/tune/study.h"
#include "tools/lab/tune/arguments.h"
#include "tools/lab/tune/runner.h"

struct fresh_side {
    struct run_figures runs[MAX_FRESH_RUNS][TUNE_MAX_WORKLOADS];
    unsigned count;
};

/* Starts zeroed. */
struct fresh_check {
    uint64_t first_seed; /* for the caller to set */
    struct fresh_side start, best;
    struct metrics_change changes[MAX_FRESH_RUNS]; /* from one to the other, in each run */
    struct score_interval interval, challenger;    /* as in struct study_status */
    struct error reason;                           /* why the start is kept; or empty */
    json_t *fragments;                             /* the result's files; the caller frees them */
};

/*
 * Rejects the study's last good setting, and a few that follow it, until one is surely better than
 * the start. If none is, the study's last good setting is the start.
 */
int fresh_check_run(struct fresh_check *check, struct study *study, struct trial_runner *runner,
                    const struct tune_arguments *arguments, struct error *error);

/* The mean of the runs that both sides have made of one scenario. */
struct run_figures fresh_mean(const struct fresh_check *check, const struct fresh_side *side,
                              unsigned workload);
