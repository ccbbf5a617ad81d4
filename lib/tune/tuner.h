/*
 * Tunes running switches: waits for congestion, runs a study's trials one after another, and in
 * continuous mode then rests until the traffic changes. It is handed the time and reaches switches
 * only through `tuner_ops`, so it serves both roceswd's control thread and the central tuner. One
 * thread owns a tuner.
 */
#pragma once

#include "lib/tune/options.h"
#include "lib/tune/sample.h"

/* A trial expires `term` after the latest `try` or `sample`. Each returns 0 or a negative errno. */
struct tuner_ops {
    void *context;
    int (*sample)(void *context, tick_t term, struct tune_sample *sample, struct error *error);
    int (*try)(void *context, tick_t term, const struct tune_sample *names,
               const struct tune_setting *setting, struct error *error);
    int (*keep)(void *context, struct error *error);   /* the trial is now the last good setting */
    int (*revert)(void *context, struct error *error); /* to the last good setting */
};

struct tuner;

/* The switches' present watermarks are the start. `log` gets a line for each change of state. */
int tuner_new(const struct tune_options *options, const struct tuner_ops *ops,
              const struct notifier *log, struct tuner **tuner, struct error *error);

/* Leaves the switches as they are. */
void tuner_free(struct tuner *tuner);

/* Returns when to call it next, or TICK_NEVER once it is over. Calling it sooner does no harm. */
tick_t tuner_poll(struct tuner *tuner, tick_t now);

/* Stops tuning, and leaves the last good setting in force. */
void tuner_stop(struct tuner *tuner, const char *reason);

/* Tells a tuner that has ended that the switches have been put back to the start. */
void tuner_forget(struct tuner *tuner);

bool tuner_is_running(const struct tuner *tuner);

/* As study_status_to_json, with `state` and `reason`. */
json_t *tuner_to_json(const struct tuner *tuner, bool with_history);
