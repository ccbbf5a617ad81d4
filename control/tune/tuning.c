#include "control/tune/tuning.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_LOGGED_EDITS 16

static void forget_tuners(struct tuning *tuning)
{
    tuner_free(tuning->tuner);
    tuning->tuner = NULL;
    json_decref(tuning->central_report);
    tuning->central_report = NULL;
}

void tuning_release(struct tuning *tuning)
{
    forget_tuners(tuning);
    tune_target_release(&tuning->target);
}

static bool is_owned(const struct tuning *tuning, tick_t now)
{
    return tuning->owner && now < tuning->owned_until;
}

bool tuning_is_running(const struct tuning *tuning, tick_t now)
{
    return is_owned(tuning, now) || (tuning->tuner && tuner_is_running(tuning->tuner));
}

static void log_event(struct tuning *tuning, const char *event, json_t *details)
{
    event_log_add(tuning->event_log,
                  (struct event_header){tuning->now, EVENT_TUNE, event, NO_EVENT_PORT}, details);
}

static void log_trial_end(struct tuning *tuning, const char *event, const char *reason)
{
    if (tuning->logged_trial)
        log_event(tuning, event,
                  json_pack("{sI ss*}", "trial", (json_int_t)tuning->trials, "reason", reason));
    tuning->logged_trial = false;
}

/* Logs a trial that the target has rolled back by itself. */
static void log_rollback(struct tuning *tuning)
{
    if (tuning->target.state == LEASE_ABORTED || tuning->target.state == LEASE_EXPIRED)
        log_trial_end(tuning, "reverted",
                      tuning->target.state == LEASE_ABORTED ? "harmed" : "lapsed");
}

void tuning_log_state(struct tuning *tuning)
{
    bool is_running = tuning_is_running(tuning, tuning->now);

    log_rollback(tuning);
    if (is_running != tuning->logged_running)
        log_event(tuning, is_running ? "started" : "ended",
                  json_pack("{sb}", "central", tuning->was_central));
    tuning->logged_running = is_running;
}

static void on_tuner_message(void *context, const char *text)
{
    struct tuning *tuning = context;

    notify(&tuning->log, "%s", text);
    log_event(tuning, "note", json_pack("{ss}", "text", text));
}

int tuning_try(struct tuning *tuning, const struct tune_sample *names,
               const struct tune_setting *setting, tick_t until, struct error *error)
{
    const struct config_edits *tried = &tuning->target.tried;

    log_rollback(tuning);

    int result = tune_target_try(&tuning->target, names, setting, until, error);
    if (result)
        return result;

    json_t *settings = json_array();
    for (size_t i = 0; i < min_u64(tried->count, MAX_LOGGED_EDITS); i++)
        json_array_append_new(settings, json_string(tried->each[i]));
    tuning->logged_trial = true;
    log_event(tuning, "trial",
              json_pack("{sI so}", "trial", (json_int_t)++tuning->trials, "settings", settings));
    return 0;
}

int tuning_keep(struct tuning *tuning, struct error *error)
{
    int result = tune_target_keep(&tuning->target, error);

    if (!result)
        log_trial_end(tuning, "kept", NULL);
    return result;
}

int tuning_revert(struct tuning *tuning, struct error *error)
{
    log_rollback(tuning);
    log_trial_end(tuning, "reverted", "over");
    return tune_target_revert(&tuning->target, error);
}

/* The switch's own tuner cannot be lost, so its trials never expire. */
static int local_sample(void *context, tick_t term, struct tune_sample *sample, struct error *error)
{
    struct tuning *tuning = context;

    (void)term;
    (void)error;
    tune_target_sample(&tuning->target, tuning->now, TICK_NEVER, sample);
    return 0;
}

static int local_try(void *context, tick_t term, const struct tune_sample *names,
                     const struct tune_setting *setting, struct error *error)
{
    (void)term;
    return tuning_try(context, names, setting, TICK_NEVER, error);
}

static int local_keep(void *context, struct error *error)
{
    return tuning_keep(context, error);
}

static int local_revert(void *context, struct error *error)
{
    return tuning_revert(context, error);
}

static int check_idle(const struct tuning *tuning, struct error *error)
{
    if (tuning_is_running(tuning, tuning->now))
        return error_set(error, EBUSY, "%s is being tuned already; `tune stop` ends that",
                         sw_config(tuning->source.sw)->name);
    return 0;
}

static int check_lossless(const struct config *config, struct error *error)
{
    for (unsigned port = 0; port < config->port_count; port++)
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            if (config->ports[port].priorities[priority].lossless)
                return 0;
    return error_set(error, ENOENT, "no priority is lossless, so there is nothing to tune");
}

int tuning_begin(struct tuning *tuning, const struct notifier *warnings, struct error *error)
{
    int result = check_idle(tuning, error);

    if (!result)
        result = tuning_revert(tuning, error);
    if (!result)
        result = tune_target_begin(&tuning->target, &tuning->source, tuning->now, warnings, error);
    if (result)
        return result;
    forget_tuners(tuning);
    tuning->owner = 0;
    tuning->was_central = false;
    tuning->trials = 0;
    return 0;
}

int tuning_start(struct tuning *tuning, const struct command_call *call,
                 const struct notifier *warnings, struct error *error)
{
    const struct tuner_ops ops = {tuning, local_sample, local_try, local_keep, local_revert};
    struct tune_options options;
    struct tuner *tuner = NULL;
    int result = tune_options_parse(call->arguments, call->argument_count, OPTIONS_OF_START, 1,
                                    &options, error);

    /* Beginning forgets the last tuner's history and what `tune restore` needs, so it is last. */
    if (!result)
        result = check_idle(tuning, error);
    if (!result)
        result = check_lossless(sw_config(tuning->source.sw), error);
    if (!result)
        result =
            tuner_new(&options, &ops, &(struct notifier){on_tuner_message, tuning}, &tuner, error);
    if (!result)
        result = tuning_begin(tuning, warnings, error);
    if (result)
        tuner_free(tuner);
    else
        tuning->tuner = tuner;
    return result;
}

int tuning_stop(struct tuning *tuning, const char *reason, struct error *error)
{
    if (tuning->tuner)
        tuner_stop(tuning->tuner, reason);
    tuning->owner = 0;
    return tuning_revert(tuning, error);
}

int tuning_restore(struct tuning *tuning, struct error *error)
{
    if (!tuning->target.original.count)
        return error_set(error, ENOENT, "this switch has not been tuned");

    log_rollback(tuning);

    /* The switch may refuse the old watermarks, and the tuner must then go on. */
    int result = tune_target_restore(&tuning->target, error);
    if (!result)
        result = tuning_stop(tuning, "`tune restore`", error);
    if (!result && tuning->tuner)
        tuner_forget(tuning->tuner);
    if (!result && tuning->central_report)
        json_object_set_new(tuning->central_report, "reason",
                            json_string("the start was restored"));
    tuning_log_state(tuning);
    if (!result)
        log_event(tuning, "restored", NULL);
    return result;
}

json_t *tuning_status(const struct tuning *tuning, bool with_history)
{
    const char *state = is_owned(tuning, tuning->now) ? "central" : "idle";
    const char *reason = !tuning->was_central || is_owned(tuning, tuning->now) ? NULL
                         : tuning->owner ? "its central tuner was lost"
                                         : "its central tuner has ended";
    json_t *all = tuning->tuner ? tuner_to_json(tuning->tuner, with_history)
                                : json_pack("{ss ss?}", "state", state, "reason", reason);
    char *fragment = tune_target_fragment(&tuning->target);

    json_object_update_new(
        all, json_pack("{ss sb ss}", "switch", sw_config(tuning->source.sw)->name, "on_trial",
                       tuning->target.state == LEASE_HELD, "fragment", fragment));
    free(fragment);
    if (tuning->central_report)
        json_object_set(all, "central", tuning->central_report);
    return all;
}

tick_t tuning_poll(struct tuning *tuning, tick_t now)
{
    bool was_held = tuning->target.state == LEASE_HELD;

    tuning->now = now;

    tick_t next = tuning->tuner ? tuner_poll(tuning->tuner, now) : TICK_NEVER;
    next = min_u64(next, tune_target_poll(&tuning->target, now));
    if (was_held && tuning->target.state == LEASE_EXPIRED)
        notify(&tuning->log, "tuning: the central tuner is silent, so its trial was rolled back");
    tuning_log_state(tuning);
    return next;
}

/* An expired central tuner counts too, since it could return and undo the change. */
bool tuning_conflicts_with(const struct tuning *tuning, const struct config *next, tick_t now)
{
    return (tuning_is_running(tuning, now) || tuning->owner) &&
           tune_target_conflicts_with(&tuning->target, next);
}

void tuning_abandon(struct tuning *tuning, tick_t now, const struct notifier *warnings)
{
    static const char reason[] = "a setting that it relies on was changed";
    struct error ignored; /* there is nothing to roll back, so it cannot fail */

    config_edits_release(&tuning->target.override.undo);
    tuning->now = now;
    if (tuning_is_running(tuning, now))
        notify(warnings, "tuning has stopped: %s", reason);
    tuning_stop(tuning, reason, &ignored);
    tuning_log_state(tuning);
}

int tuning_last_good(const struct tuning *tuning, struct config **config, struct error *error)
{
    return config_edits_build(&tuning->target.override.undo, sw_config(tuning->source.sw), config,
                              error);
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    (void)error;
    *(struct tuning *)state = (struct tuning){.source = sampler_source_of(loop),
                                              .log = loop->options.log,
                                              .event_log = event_log_of(loop)};
    return 0;
}

static void stop_job(void *state)
{
    tuning_release(state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return tuning_poll(state, now);
}

static void reconfigure_job(void *state, const struct notifier *warnings)
{
    struct tuning *tuning = state;
    const struct config *before = tuning->source.loop->replaced;

    (void)warnings;
    for (unsigned port = 0; port < before->port_count; port++) {
        if (!config_has_port(before, port) || config_has_port(sw_config(tuning->source.sw), port))
            continue;
        config_edits_forget_port(&tuning->target.original, before->ports[port].name);
        config_edits_forget_port(&tuning->target.good, before->ports[port].name);
    }
}

static const struct control_job tuning_job = {
    .order = 300,
    .state_bytes = sizeof(struct tuning),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .reconfigure = reconfigure_job,
};
CONTROL_JOB_REGISTER(tuning_job);

struct tuning *tuning_of(const struct control_loop *loop)
{
    return control_loop_state(loop, &tuning_job);
}
