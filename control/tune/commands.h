/*
 * The `tune` commands of one switch: its own tuner, or its part in a central one's. For the control
 * thread, which hands in the time.
 */
#pragma once

#include "control/events/log.h"
#include "control/tune/target.h"
#include "lib/api/commands.h"
#include "lib/tune/tuner.h"

/* Starts zeroed, but for the first three. */
struct tuning {
    struct sampler_source source;
    struct notifier log;
    struct event_log *event_log; /* hears of each step; or null */

    struct tune_target target;
    struct tuner *tuner; /* the switch's own, running or over; or null */
    uint64_t owner;      /* the central tuner that came last, or 0 */
    tick_t owned_until;
    bool was_central;
    tick_t now;

    uint64_t trials; /* since it began */
    bool logged_running, logged_trial;
};

void tuning_release(struct tuning *tuning);

bool tuning_handles(enum command_id id);

/* The caller frees `*result`. */
int tuning_command(struct tuning *tuning, const struct command_call *call, tick_t now,
                   const struct notifier *warnings, json_t **result, struct error *error);

/* Returns when to call it next. */
tick_t tuning_poll(struct tuning *tuning, tick_t now);

/* Whether any tuner is at work. Nobody else may lease watermarks then. */
bool tuning_is_running(const struct tuning *tuning, tick_t now);

/*
 * Call it before applying any other change. If `next` would undo or upset a tuner's work, it stops
 * that, rolls the trial back, and returns true: make `next` again from what is then in force.
 */
bool tuning_stop_on_conflict(struct tuning *tuning, const struct config *next, tick_t now,
                             const struct notifier *warnings);

/*
 * As sw_apply, for any configuration that needs no restart. If that upsets a tuner, it is stopped
 * and its trial forgotten, but only once `next` is in force.
 */
int tuning_apply_config(struct tuning *tuning, struct config *next, tick_t now,
                        const struct notifier *warnings, struct error *error);

/* A copy of the configuration in force, with the last good watermarks in place of any trial's. */
int tuning_last_good(const struct tuning *tuning, struct config **config, struct error *error);
