/*
 * The tuning of one switch: its own tuner, or its part in a central one's. The control loop owns
 * the state. For the control thread, which passes in the time.
 */
#pragma once

#include "control/events/log.h"
#include "control/loop/loop.h"
#include "control/tune/target.h"
#include "lib/api/commands.h"
#include "lib/tune/tuner.h"

/* Starts zeroed, but for the first three. */
struct tuning {
    struct sampler_source source;
    struct notifier log;
    struct event_log *event_log; /* records each step; or null */

    struct tune_target target;
    struct tuner *tuner; /* the switch's own, running or over; or null */
    uint64_t owner;      /* the id of the latest central tuner, or 0 */
    tick_t owned_until;
    bool was_central;
    json_t *central_report; /* the latest central tuner's status, as it last sent that; or null */
    tick_t now; /* for the functions that are not handed the time; their caller sets it */

    uint64_t trials; /* since it began */
    bool logged_running, logged_trial;
};

void tuning_release(struct tuning *tuning);

/* Takes the present watermarks as the start. Fails with -EBUSY while a tuner is at work. */
int tuning_begin(struct tuning *tuning, const struct notifier *warnings, struct error *error);

/* Begins, and starts the switch's own tuner with the options of `tune start`. */
int tuning_start(struct tuning *tuning, const struct command_call *call,
                 const struct notifier *warnings, struct error *error);

/* As tune_target_try, _keep and _revert, and each step goes to the event log. */
int tuning_try(struct tuning *tuning, const struct tune_sample *names,
               const struct tune_setting *setting, tick_t until, struct error *error);
int tuning_keep(struct tuning *tuning, struct error *error);
int tuning_revert(struct tuning *tuning, struct error *error);

/* Both stop any tuner: on the last good setting, or on the watermarks from before tuning. */
int tuning_stop(struct tuning *tuning, const char *reason, struct error *error);
int tuning_restore(struct tuning *tuning, struct error *error);

/*
 * Logs that tuning has started or ended, or that a trial was rolled back, unless that is logged
 * already.
 */
void tuning_log_state(struct tuning *tuning);

/* The body of `tune status` or `tune history`, or null if memory ran out. */
json_t *tuning_status(const struct tuning *tuning, bool with_history);

/* Returns when to call it next. */
tick_t tuning_poll(struct tuning *tuning, tick_t now);

/* Whether any tuner is at work. Nobody else may lease watermarks then. */
bool tuning_is_running(const struct tuning *tuning, tick_t now);

/*
 * Whether going from the configuration in force to `next` changes what a tuner sets or relies on.
 */
bool tuning_conflicts_with(const struct tuning *tuning, const struct config *next, tick_t now);

/* After a conflicting configuration has been applied: stops the tuner, and rolls nothing back. */
void tuning_abandon(struct tuning *tuning, tick_t now, const struct notifier *warnings);

/* A copy of the configuration in force, with the last good watermarks in place of any trial's. */
int tuning_last_good(const struct tuning *tuning, struct config **config, struct error *error);

/* The tuning that a control loop runs. */
struct tuning *tuning_of(const struct control_loop *loop);
