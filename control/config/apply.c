#include "control/config/apply.h"

#include <errno.h>
#include <stdlib.h>

#include "control/api/handler.h"
#include "control/api/rows.h"
#include "control/loop/background.h"
#include "control/loop/builder.h"
#include "control/tune/tuning.h"
#include "dataplane/stats/switch_info.h"
#include "lib/config/change.h"
#include "lib/config/schema.h"

#define MAX_RECORDED_CHANGES 100

enum update_stage {
    UPDATE_BUILDING,
    UPDATE_APPLIED, /* and the jobs are following it */
    UPDATE_ENDED,
};

struct config_update {
    struct control_loop *loop;
    LIST_ENTRY(config_update) link; /* until it has ended */
    enum update_stage stage;
    bool is_released;
    bool is_reload;
    bool is_check;
    struct config_patch patch; /* of a `set` */
    struct update_outcome outcome;

    /* The build's inputs, and then what it makes. */
    struct build build;
    struct config *base;
    const struct fib *base_fib;
    const struct kernel_routes *kernel;
    struct config *next; /* null after a reload that changes nothing */
    struct fib *fib;     /* null if the one in force fits `next` */
    json_t *fib_warnings;
    struct port_change *port_change; /* or null */
    bool has_prepared_ports;
};

LIST_HEAD(config_updates, config_update);

struct warning_filter {
    json_t *known; /* as the keys of an object */
    const struct notifier *warnings;
};

static void add_known_warning(void *filter, const char *text)
{
    put_flag(((struct warning_filter *)filter)->known, text, true);
}

static void pass_if_new(void *context, const char *text)
{
    const struct warning_filter *filter = context;

    if (!json_object_get(filter->known, text))
        notify(filter->warnings, "%s", text);
}

static void add_change(void *context, const struct config_difference *difference)
{
    struct config_changes *changes = context;

    if (changes->count++ >= MAX_LISTED_CHANGES)
        return;

    json_t *row = add_row(changes->rows);
    put_text(row, "section", difference->section);
    put_text(row, "key", difference->key);
    put_text(row, "old", difference->before);
    put_text(row, "new", difference->after);
}

/* The port that a section is about, if any. */
static unsigned port_of(const struct config *config, const char *section)
{
    struct section_id id;
    struct error ignored;
    unsigned port;

    if (!section || section_parse(section, &id, &ignored) ||
        (id.kind != SECTION_PORT && id.kind != SECTION_PORT_PRIORITY) ||
        config_find_port(config, id.name.text, &port, &ignored))
        return NO_EVENT_PORT;
    return port;
}

static void log_changes(const struct control_loop *loop, const struct config_changes *changes,
                        const char *by, tick_t now)
{
    size_t recorded = min_u64(json_array_size(changes->rows), MAX_RECORDED_CHANGES);

    for (size_t i = 0; i < recorded; i++) {
        json_t *details = json_copy(json_array_get(changes->rows, i));
        const char *section = json_string_value(json_object_get(details, "section"));
        unsigned port = port_of(sw_config(loop->sw), section);

        put_text(details, "by", by);
        event_log_add(event_log_of(loop), (struct event_header){now, EVENT_CONFIG, "changed", port},
                      details);
    }
    if (changes->count > recorded)
        event_log_add(
            event_log_of(loop), (struct event_header){now, EVENT_CONFIG, "more", NO_EVENT_PORT},
            json_pack("{sI ss}", "changes", (json_int_t)(changes->count - recorded), "by", by));
}

static void release_fib(void *fib)
{
    fib_free(fib);
}

static bool changes_ports(const struct config_update *update, const struct config *running,
                          const struct config *next)
{
    const struct port_change_ops *ops = update->loop->options.port_changes;

    return ops && ops->is_needed(running, next);
}

static void end_port_change(struct config_update *update, bool is_applied)
{
    if (update->port_change)
        update->loop->options.port_changes->end(update->port_change, is_applied);
    update->port_change = NULL;
    update->has_prepared_ports = false;
}

static void drop_build(struct config_update *update)
{
    end_port_change(update, false);
    if (update->fib)
        background_free(release_fib, update->fib, fib_entries(update->fib));
    background_free_config(update->next);
    background_free_config(update->base);
    update->fib = NULL;
    update->next = update->base = NULL;
}

static void free_update(struct config_update *update)
{
    json_decref(update->outcome.changes.rows);
    json_decref(update->outcome.warnings);
    json_decref(update->fib_warnings);
    free(update);
}

static void end_update(struct config_update *update)
{
    LIST_REMOVE(update, link);
    drop_build(update);
    config_patch_release(&update->patch);
    update->stage = UPDATE_ENDED;
}

/* An update lasts until it has both ended and been released. */
static void free_if_done(struct config_update *update)
{
    if (update->stage == UPDATE_ENDED && update->is_released)
        free_update(update);
}

static void list_changes(struct config_update *update, const struct config *before,
                         const struct config *after)
{
    json_array_clear(update->outcome.changes.rows);
    update->outcome.changes.count = 0;
    config_compare(before, after, add_change, &update->outcome.changes);
}

/* Publishes `next`, with the update's FIB if it has one, and owns `next` even on failure. */
static int publish(struct config_update *update, struct config *next, bool stops_tuner, tick_t now)
{
    struct control_loop *loop = update->loop;
    struct update_outcome *outcome = &update->outcome;

    if (update->has_prepared_ports)
        loop->options.port_changes->offer(update->port_change, next);
    if (update->is_check) {
        int result = sw_check(loop->sw, next, &outcome->error);

        background_free_config(next);
        return result;
    }

    const struct notifier warnings = warnings_into(outcome->warnings);
    struct warning_filter filter = {json_object(), &warnings};
    struct config *before = config_hold(sw_config(loop->sw));
    buffer_profile_warn(sw_tables(loop->sw)->profile, before,
                        &(struct notifier){add_known_warning, &filter});

    int result = update->fib ? sw_apply_with_fib(loop->sw, next, update->fib, &outcome->error)
                             : sw_apply(loop->sw, next, &outcome->error);
    if (result) {
        background_free_config(next);
    } else {
        update->fib = NULL;
        end_port_change(update, true);
        if (stops_tuner)
            tuning_abandon(tuning_of(loop), now, &warnings);
        log_changes(loop, &outcome->changes, update->is_reload ? "reload" : "set", now);
        control_loop_reconfigure(loop, before, &warnings);
        buffer_profile_warn(sw_tables(loop->sw)->profile, next,
                            &(struct notifier){pass_if_new, &filter});
        json_array_extend(outcome->warnings, update->fib_warnings);
    }
    background_free_config(before);
    json_decref(filter.known);
    return result;
}

/*
 * Makes a `set` from `base`, which has the tables in force. Fails with -EWOULDBLOCK if it needs a
 * build, or another than the one that it has had.
 */
static int make_set(struct config_update *update, const struct config *base, struct config **next)
{
    struct error *error = &update->outcome.error;
    int result = 0;

    *next = NULL;
    if (!update->next)
        result = config_patch_apply_settings(&update->patch, base, next, error);
    else if (base != update->base)
        result = config_merge(update->base, update->next, base, next, error);
    else
        *next = config_hold(update->next);

    const struct config *built = update->next ? update->next : base;
    if (!result && (!fib_inputs_equal(built, *next) || changes_ports(update, built, *next))) {
        config_free(*next);
        return -EWOULDBLOCK;
    }
    if (!result && !update->next)
        list_changes(update, base, *next);
    return result;
}

/* A `set` that stops a tuner starts from the last good watermarks, so that the trial is undone. */
static int apply_set(struct config_update *update, tick_t now)
{
    struct tuning *tuning = tuning_of(update->loop);
    struct config *next, *last_good;
    int result = make_set(update, sw_config(update->loop->sw), &next);
    bool stops_tuner = !result && tuning_conflicts_with(tuning, next, now);

    if (stops_tuner) {
        config_free(next);
        result = tuning_last_good(tuning, &last_good, &update->outcome.error);
        if (result)
            return result;
        result = make_set(update, last_good, &next);
        config_free(last_good);
    }
    return result ? result : publish(update, next, stops_tuner, now);
}

static int apply_reload(struct config_update *update, tick_t now)
{
    return publish(update, config_hold(update->next),
                   tuning_conflicts_with(tuning_of(update->loop), update->next, now), now);
}

static bool begin_build(void *context)
{
    struct config_update *update = context;
    const struct sw *sw = update->loop->sw;

    update->base = config_hold(sw_config(sw));
    update->base_fib = sw_tables(sw)->fib;
    update->kernel = sw_kernel_routes(sw);
    if (update->loop->options.port_changes)
        update->port_change = update->loop->options.port_changes->begin(update->loop);
    return true;
}

/* The warnings of the new FIB that the old one does not have. */
static void gather_fib_warnings(struct config_update *update)
{
    const struct notifier warnings = warnings_into(update->fib_warnings);
    struct warning_filter filter = {json_object(), &warnings};

    fib_warn(update->base_fib, update->base, &(struct notifier){add_known_warning, &filter});
    fib_warn(update->fib, update->next, &(struct notifier){pass_if_new, &filter});
    json_decref(filter.known);
}

/* Replaces the loaded configuration by one whose ports are where the switch has them. */
static int make_reload(struct config_update *update)
{
    const struct notifier warnings = warnings_into(update->outcome.warnings);
    struct error *error = &update->outcome.error;
    struct config *loaded = update->next;
    int result = config_check_restarts(update->base, loaded, &warnings, error);

    if (result)
        return result;
    update->next = NULL;
    if (!config_reads_alike(update->base, loaded))
        result = config_keep_indexes(update->base, loaded, &update->next, error);
    config_free(loaded);
    return result;
}

static int prepare_ports(struct config_update *update)
{
    struct error *error = &update->outcome.error;

    if (!changes_ports(update, update->base, update->next))
        return 0;
    if (!update->port_change)
        return error_no_memory(error);

    int result = update->loop->options.port_changes->prepare(update->port_change, update->base,
                                                             update->next, update->is_check, error);
    update->has_prepared_ports = !result;
    return result == -EWOULDBLOCK ? -EIO : result;
}

static void run_build(void *context)
{
    struct config_update *update = context;
    struct update_outcome *outcome = &update->outcome;

    json_array_clear(update->fib_warnings);
    outcome->result = update->is_reload ? make_reload(update)
                                        : config_patch_apply(&update->patch, update->base,
                                                             &update->next, &outcome->error);
    if (!outcome->result && update->next)
        outcome->result = prepare_ports(update);
    if (outcome->result || !update->next)
        return;
    list_changes(update, update->base, update->next);
    if (fib_inputs_equal(update->base, update->next))
        return;
    outcome->result =
        fib_build(update->next, update->kernel, update->base_fib, &update->fib, &outcome->error);
    if (!outcome->result)
        gather_fib_warnings(update);
}

static bool is_followed(struct config_update *update)
{
    const struct notifier warnings = warnings_into(update->outcome.warnings);

    return control_loop_is_reconfigured(update->loop, &warnings);
}

/* Takes the result of an attempt to apply the update. */
static void proceed(struct config_update *update, int result, tick_t now)
{
    struct control_loop *loop = update->loop;

    drop_build(update);
    if (result == -EWOULDBLOCK && !update->is_reload) {
        builder_submit(loop, &update->build, now);
        return;
    }
    update->stage = UPDATE_APPLIED;
    update->outcome.result = result;
    if (result) {
        json_array_clear(update->outcome.changes.rows);
        update->outcome.changes.count = 0;
    }
    if (result || update->is_check || is_followed(update))
        end_update(update);
    else
        control_loop_wake(loop, CONTROL_TIMER_SLOW_PATH, now);
}

static void end_build(void *context, tick_t now)
{
    struct config_update *update = context;
    struct control_loop *loop = update->loop;
    int result = update->outcome.result;

    if (!result && update->next)
        result = update->is_reload ? apply_reload(update, now) : apply_set(update, now);
    proceed(update, result, now);
    free_if_done(update);
    control_loop_resume(loop);
}

static void stop_job(void *state)
{
    for (struct config_update *update = LIST_FIRST((struct config_updates *)state), *next; update;
         update = next) {
        next = LIST_NEXT(update, link);
        end_update(update);
        free_if_done(update);
    }
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    tick_t due = TICK_NEVER;

    for (struct config_update *update = LIST_FIRST((struct config_updates *)state), *next; update;
         update = next) {
        next = LIST_NEXT(update, link);
        if (update->stage != UPDATE_APPLIED)
            continue;
        if (is_followed(update)) {
            end_update(update);
            free_if_done(update);
            control_loop_resume(loop);
        } else {
            due = now + BACKGROUND_POLL;
        }
    }
    return due;
}

/* It is polled after the jobs that follow a change, and stops after the builder. */
static const struct control_job updates_job = {
    .order = 790,
    .timer = CONTROL_TIMER_SLOW_PATH,
    .state_bytes = sizeof(struct config_updates),
    .stop = stop_job,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(updates_job);

static struct config_update *new_update(struct control_loop *loop)
{
    struct config_updates *updates = control_loop_state(loop, &updates_job);
    struct config_update *update = malloc(sizeof(*update));

    if (!update)
        return NULL;
    *update = (struct config_update){
        .loop = loop,
        .outcome = {.changes.rows = json_array(), .warnings = json_array()},
        .build = {.begin = begin_build, .run = run_build, .end = end_build, .context = update},
        .fib_warnings = json_array(),
    };
    if (!update->outcome.changes.rows || !update->outcome.warnings || !update->fib_warnings) {
        free_update(update);
        return NULL;
    }
    LIST_INSERT_HEAD(updates, update, link);
    return update;
}

static struct config_update *start_set(struct control_loop *loop, struct config_patch *patch,
                                       bool is_check, tick_t now)
{
    struct config_update *update = new_update(loop);

    if (!update) {
        config_patch_release(patch);
        return NULL;
    }
    update->is_check = is_check;
    update->patch = *patch;
    *patch = (struct config_patch){0};
    proceed(update, apply_set(update, now), now);
    return update;
}

struct config_update *config_update_patch(struct control_loop *loop, struct config_patch *patch,
                                          tick_t now)
{
    return start_set(loop, patch, false, now);
}

struct config_update *config_update_check(struct control_loop *loop, struct config_patch *patch,
                                          tick_t now)
{
    return start_set(loop, patch, true, now);
}

struct config_update *config_update_replace(struct control_loop *loop, struct config *loaded,
                                            tick_t now)
{
    struct config_update *update = new_update(loop);

    if (!update) {
        background_free_config(loaded);
        return NULL;
    }
    update->is_reload = true;
    update->next = loaded;
    builder_submit(loop, &update->build, now);
    return update;
}

const struct update_outcome *config_update_outcome(const struct config_update *update)
{
    return update->stage == UPDATE_ENDED ? &update->outcome : NULL;
}

void config_update_release(void *argument)
{
    struct config_update *update = argument;

    update->is_released = true;
    free_if_done(update);
}
