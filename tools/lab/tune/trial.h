/*
 * One trial in the lab: a whole run of the scenario, with a tuner's target on each switch. The
 * caller owns the trial, on one thread.
 */
#pragma once

#include "control/tune/target.h"
#include "tools/lab/lab.h"

struct trial_request {
    const struct lab_request *scenario;
    uint64_t seed;
    const char *fragment; /* laid over the scenario, or null */
    bool each_port;       /* makes each port a group of its own */
    struct notifier warnings;
};

struct lab_trial {
    struct lab *lab;
    struct network *network;
    struct lab_trial_switch {
        const struct lab_trial *lab_trial;
        uint32_t node;
        struct tune_target target;
    } *switches;
    uint32_t count;
    bool each_port;
};

struct run_figures {
    struct tune_metrics
        measure; /* with the hosts' goodput and the jobs' steps, as `run` reports them */
    uint64_t drops;
    tick_t end;
    bool stopped;                                        /* flows could not end */
    double mean_fct_ns, mean_slowdown, communication_ns; /* or NAN */
};

/* It holds no pointer, so that a child process can hand it back. */
struct trial_outcome {
    struct tune_sample sample;
    struct run_figures figures;
};

/* `lab_trial` may not move. Close it whether or not this fails. */
int lab_trial_open(struct lab_trial *lab_trial, const struct trial_request *request,
                   struct error *error);
void lab_trial_close(struct lab_trial *lab_trial);

int lab_trial_apply(struct lab_trial *lab_trial, const struct tune_sample *names,
                    const struct tune_setting *setting, struct error *error);

/* Once. It ends early at `limit`, and as soon as a switch rolls the trial back. */
int lab_trial_run(struct lab_trial *lab_trial, tick_t limit, struct trial_outcome *outcome,
                  struct error *error);
