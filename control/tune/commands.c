#include "control/tune/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"

#define LOOK_BACK                                                                                  \
    TICKS_PER_S /* for `tune suggest`, so that a job's silence does not hide its QPs */

#define MAX_LOGGED_EDITS 16

enum lease_verb {
    VERB_LOOK,
    VERB_BEGIN,
    VERB_SAMPLE,
    VERB_TRY,
    VERB_KEEP,
    VERB_REVERT,
    VERB_END,
};

static const char *const verb_names[] = {"look", "begin",  "sample", "try",
                                         "keep", "revert", "end",    NULL};

/* The words of `tune lease`. */
struct lease_request {
    unsigned verb; /* enum lease_verb */
    uint64_t owner;
    tick_t term;
    struct tune_sample names;
    struct tune_setting setting;
};

#define AT(field) offsetof(struct lease_request, field)

static const struct setting lease_table[] = {
    {"do", SETTING_CHOICE, AT(verb), "look", .choices = verb_names},
    {"owner", SETTING_COUNT, AT(owner), .fallback = "0"},
    {"for", SETTING_TIME, AT(term), "5s", "1ms", .max = "600s"},
    {0},
};

void tuning_release(struct tuning *tuning)
{
    tuner_free(tuning->tuner);
    tuning->tuner = NULL;
    tune_target_release(&tuning->target);
}

bool tuning_handles(enum command_id id)
{
    return id >= COMMAND_TUNE_START && id <= COMMAND_TUNE_LEASE;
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

/* Tells of a trial that the target has rolled back by itself. */
static void log_rollback(struct tuning *tuning)
{
    if (tuning->target.state == LEASE_ABORTED || tuning->target.state == LEASE_EXPIRED)
        log_trial_end(tuning, "reverted",
                      tuning->target.state == LEASE_ABORTED ? "harmed" : "lapsed");
}

static void log_state_change(struct tuning *tuning)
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

static int try_trial(struct tuning *tuning, const struct tune_sample *names,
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

static int keep_trial(void *context, struct error *error)
{
    struct tuning *tuning = context;
    int result = tune_target_keep(&tuning->target, error);

    if (!result)
        log_trial_end(tuning, "kept", NULL);
    return result;
}

static int revert_trial(void *context, struct error *error)
{
    struct tuning *tuning = context;

    log_rollback(tuning);
    log_trial_end(tuning, "reverted", "over");
    return tune_target_revert(&tuning->target, error);
}

/* The switch's own tuner cannot be lost, so its trials have no term. */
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
    return try_trial(context, names, setting, TICK_NEVER, error);
}

static int begin(struct tuning *tuning, const struct notifier *warnings, struct error *error)
{
    if (tuning_is_running(tuning, tuning->now))
        return error_set(error, EBUSY, "%s is being tuned already; `tune stop` ends that",
                         sw_config(tuning->source.sw)->name);

    int result = revert_trial(tuning, error);
    if (!result)
        result = tune_target_begin(&tuning->target, &tuning->source, tuning->now, warnings, error);
    if (result)
        return result;
    tuner_free(tuning->tuner);
    tuning->tuner = NULL;
    tuning->owner = 0;
    tuning->was_central = false;
    tuning->trials = 0;
    return 0;
}

static int start(struct tuning *tuning, const struct command_call *call,
                 const struct notifier *warnings, struct error *error)
{
    const struct tuner_ops plant = {tuning, local_sample, local_try, keep_trial, revert_trial};
    struct tune_options options;
    int result = tune_options_parse(call->arguments, call->argument_count, OPTIONS_OF_START,
                                    &options, error);

    if (!result)
        result = begin(tuning, warnings, error);
    if (!result && !tuning->target.sampler.count)
        result = error_set(error, ENOENT, "no priority is lossless, so there is nothing to tune");
    return result ? result
                  : tuner_new(&options, &plant, &(struct notifier){on_tuner_message, tuning},
                              &tuning->tuner, error);
}

static int stop(struct tuning *tuning, const char *reason, struct error *error)
{
    if (tuning->tuner)
        tuner_stop(tuning->tuner, reason);
    tuning->owner = 0;
    return revert_trial(tuning, error);
}

static int restore(struct tuning *tuning, struct error *error)
{
    if (!tuning->target.original.count)
        return error_set(error, ENOENT, "this switch has not been tuned");

    int result = stop(tuning, "`tune restore`", error);
    if (!result)
        result = tune_target_restore(&tuning->target, error);
    if (!result && tuning->tuner)
        tuner_forget(tuning->tuner);
    log_state_change(tuning);
    if (!result)
        log_event(tuning, "restored", NULL);
    return result;
}

static json_t *status(const struct tuning *tuning, bool with_history)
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
    return all;
}

/* The groups, each with the fan-in of its busiest port. It disturbs no tuner's window. */
static int sample_groups(const struct tuning *tuning, struct tune_sample *sample,
                         struct error *error)
{
    struct tune_sampler sampler;
    int result = sampler_init(&sampler, &tuning->source, tuning->now, error);

    if (!result) {
        sampler_count_qps(&sampler, tuning->now, LOOK_BACK);
        *sample = *sampler.groups;
    }
    for (unsigned i = 0; i < sampler.count && !result; i++) {
        const struct sampled_queue *sampled = &sampler.sampled[i];
        struct tune_record *record = &sample->records[sampled->group];

        if (sampled->qps > record->qps_area)
            *record = (struct tune_record){.qps_area = sampled->qps,
                                           .counted_area = 1,
                                           .frame_bytes = sampled->seen.frame_bytes};
    }
    sampler_release(&sampler);
    return result;
}

/* KEY=VALUE..., and then for each group of a trial its name and its watermarks. */
static int parse_lease(const struct command_call *call, struct lease_request *request,
                       struct error *error)
{
    struct watermarks *marks = NULL;
    int result = settings_reset(lease_table, request, error);

    for (size_t i = 0; i < call->argument_count && !result; i++) {
        const char *word = call->arguments[i];
        unsigned group = request->names.count;

        if (strchr(word, '=')) {
            result = marks ? assignment_parse(watermark_table, word, marks, error)
                           : assignment_parse(lease_table, word, request, error);
        } else if (group == TUNE_MAX_GROUPS) {
            result = error_set(error, EINVAL, "a trial has at most %d groups", TUNE_MAX_GROUPS);
        } else {
            APPEND(&request->names.groups[group].name, "%s", word);
            request->names.count++;
            request->setting.changed |= UINT64_C(1) << group;
            marks = &request->setting.groups[group];
            result = settings_reset(watermark_table, marks, error);
        }
    }
    if (!result && !request->owner && request->verb != VERB_LOOK)
        result = error_set(error, EINVAL, "a lease needs an owner");
    return result ? -EINVAL : 0;
}

/* `request->names` gets the sample, where the verb has one. */
static int serve_lease(struct tuning *tuning, struct lease_request *request,
                       const struct notifier *warnings, struct error *error)
{
    tick_t until = tuning->now + request->term;
    int result = 0;

    if (request->verb == VERB_LOOK)
        return sample_groups(tuning, &request->names, error);
    if (request->verb == VERB_BEGIN) {
        if ((result = begin(tuning, warnings, error)))
            return result;
        tuning->owner = request->owner;
        tuning->was_central = true;
    }
    if (tuning->owner != request->owner)
        return error_set(error, ECANCELED, "tuning was stopped on %s",
                         sw_config(tuning->source.sw)->name);
    tuning->owned_until = until;
    tune_target_poll(&tuning->target, tuning->now);
    switch (request->verb) {
    case VERB_SAMPLE:
        tune_target_sample(&tuning->target, tuning->now, until, &request->names);
        return 0;
    case VERB_TRY:
        return try_trial(tuning, &request->names, &request->setting, until, error);
    case VERB_KEEP:
        return keep_trial(tuning, error);
    case VERB_REVERT:
        return revert_trial(tuning, error);
    case VERB_END:
        return stop(tuning, "", error);
    default:
        return 0;
    }
}

static int lease(struct tuning *tuning, const struct command_call *call,
                 const struct notifier *warnings, json_t **body, struct error *error)
{
    struct lease_request *request = calloc(1, sizeof(*request));
    int result = request ? parse_lease(call, request, error) : error_no_memory(error);

    if (!result)
        result = serve_lease(tuning, request, warnings, error);
    if (!result)
        *body = request->verb == VERB_LOOK || request->verb == VERB_SAMPLE
                    ? sample_to_json(&request->names)
                    : status(tuning, false);
    free(request);
    return result;
}

int tuning_command(struct tuning *tuning, const struct command_call *call, tick_t now,
                   const struct notifier *warnings, json_t **result, struct error *error)
{
    bool changes = call->id == COMMAND_TUNE_START || call->id == COMMAND_TUNE_STOP ||
                   call->id == COMMAND_TUNE_RESTORE;
    json_t *body = NULL;
    int failure = 0;

    tuning->now = now;
    if (call->id == COMMAND_TUNE_START)
        failure = start(tuning, call, warnings, error);
    else if (call->id == COMMAND_TUNE_STOP)
        failure = stop(tuning, "`tune stop`", error);
    else if (call->id == COMMAND_TUNE_RESTORE)
        failure = restore(tuning, error);
    else if (call->id == COMMAND_TUNE_LEASE)
        failure = lease(tuning, call, warnings, &body, error);
    else
        body = status(tuning, call->id == COMMAND_TUNE_HISTORY);
    log_state_change(tuning);
    if (failure)
        return failure;
    *result = changes ? json_object() : json_pack("{so}", "tune", body);
    return *result ? 0 : error_no_memory(error);
}

tick_t tuning_poll(struct tuning *tuning, tick_t now)
{
    bool was_held = tuning->target.state == LEASE_HELD;

    tuning->now = now;

    tick_t next = tuning->tuner ? tuner_poll(tuning->tuner, now) : TICK_NEVER;
    next = min_u64(next, tune_target_poll(&tuning->target, now));
    if (was_held && tuning->target.state == LEASE_EXPIRED)
        notify(&tuning->log, "tuning: the central tuner is silent, so its trial was rolled back");
    log_state_change(tuning);
    return next;
}

/* A central tuner that comes back late must not undo the change either. */
static bool conflicts_with(const struct tuning *tuning, const struct config *next, tick_t now)
{
    return (tuning_is_running(tuning, now) || tuning->owner) &&
           tune_target_conflicts_with(&tuning->target, next);
}

static void stop_for_conflict(struct tuning *tuning, tick_t now, const struct notifier *warnings)
{
    static const char reason[] = "a setting that it relies on was changed";
    struct error ignored; /* the lease then ends at the next poll */

    tuning->now = now;
    if (tuning_is_running(tuning, now))
        notify(warnings, "tuning has stopped: %s", reason);
    stop(tuning, reason, &ignored);
    log_state_change(tuning);
}

bool tuning_stop_on_conflict(struct tuning *tuning, const struct config *next, tick_t now,
                             const struct notifier *warnings)
{
    bool conflicts = conflicts_with(tuning, next, now);

    if (conflicts)
        stop_for_conflict(tuning, now, warnings);
    return conflicts;
}

int tuning_apply_config(struct tuning *tuning, struct config *next, tick_t now,
                        const struct notifier *warnings, struct error *error)
{
    bool conflicts = conflicts_with(tuning, next, now);
    int result = sw_apply(tuning->source.sw, next, error);

    if (!result && conflicts) {
        config_edits_release(&tuning->target.override.undo);
        stop_for_conflict(tuning, now, warnings);
    }
    return result;
}

int tuning_last_good(const struct tuning *tuning, struct config **config, struct error *error)
{
    return config_edits_build(&tuning->target.override.undo, sw_config(tuning->source.sw), config,
                              error);
}
