/*
 * Runs a tuner's trials in child processes, each trial on every scenario. The caller owns the
 * runner, on one thread.
 */
#pragma once

#include "tools/lab/progress.h"
#include "tools/lab/tune/trial.h"

#define RUNNER_BATCH 64

/* A setting to run on every scenario: as a trial's `setting`, as files, or else the start. */
struct trial_task {
    uint64_t seed;
    const struct tune_setting *setting;
    const char *fragments[TUNE_MAX_WORKLOADS];
    tick_t limits[TUNE_MAX_WORKLOADS]; /* 0 for none */
};

struct trial_runner {
    /* For the caller to set. */
    unsigned workloads;
    struct trial_request requests[TUNE_MAX_WORKLOADS];
    uint64_t jobs;
    struct tune_sample names; /* the groups of a `setting` */
    struct progress_bar progress;
    double expected_runs; /* in all, for the progress bar */

    struct trial_task tasks[RUNNER_BATCH];
    struct trial_outcome (*outcomes)[TUNE_MAX_WORKLOADS]; /* of each task; shared with children */
    uint64_t runs;
    bool failed;
    struct error *error;
};

/* From now on SIGINT and SIGTERM make runner_run fail with -EINTR. */
int runner_open(struct trial_runner *runner, struct error *error);
void runner_close(struct trial_runner *runner);

/* Runs the first `count` tasks. */
int runner_run(struct trial_runner *runner, size_t count, struct error *error);
