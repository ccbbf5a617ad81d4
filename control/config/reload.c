#include "control/config/reload.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/api/handler.h"
#include "control/config/apply.h"
#include "control/config/loader.h"
#include "control/daemon.h"
#include "control/events/log.h"
#include "lib/api/ipc.h"

#define LOAD_TIMEOUT_S 120
#define MAX_LOGGED_CHANGES 100

struct reload_outcome {
    int result;
    struct error error;
    struct config_changes changes;
    json_t *warnings;
};

struct reload {
    struct config_loader *loader; /* or null */
    tick_t deadline;
    bool wanted;
    uint64_t begun, ended;
    struct reload_outcome last;
    size_t file_count;
    char **files;
};

/*
 * Symbolic links stay unresolved, since changing a link is a way to replace the file. A path stays
 * relative if the switch has no access to the folders above its working folder.
 */
static char *absolute_path(const char *path)
{
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0), *whole = NULL;

    if (folder && asprintf(&whole, "%s/%s", strcmp(folder, "/") ? folder : "", path) < 0)
        whole = NULL;
    free(folder);
    if (whole && !access(whole, F_OK))
        return whole;
    free(whole);
    return strdup(path);
}

/* Records the files' absolute paths, in case the working folder changes later. */
static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    const struct daemon *daemon = daemon_of(loop);
    struct reload *reload = state;

    (void)now;
    reload->files = calloc(daemon->file_count, sizeof(*reload->files));
    while (reload->files && reload->file_count < daemon->file_count &&
           (reload->files[reload->file_count] = absolute_path(daemon->files[reload->file_count])))
        reload->file_count++;
    return reload->file_count < daemon->file_count ? error_no_memory(error) : 0;
}

static void clear_outcome(struct reload_outcome *outcome)
{
    json_decref(outcome->changes.rows);
    json_decref(outcome->warnings);
    *outcome = (struct reload_outcome){0};
}

static void stop_job(void *state)
{
    struct reload *reload = state;

    if (reload->loader)
        config_loader_abandon(reload->loader);
    clear_outcome(&reload->last);
    for (size_t i = 0; i < reload->file_count; i++)
        free(reload->files[i]);
    free(reload->files);
}

/* Owns `next`. */
static int apply_loaded(struct control_loop *loop, struct config *next, tick_t now,
                        struct reload_outcome *outcome)
{
    const struct notifier warnings = warnings_into(outcome->warnings);
    int result = config_check_restarts(sw_config(loop->sw), next, &warnings, &outcome->error);

    if (result || config_reads_alike(sw_config(loop->sw), next)) {
        config_free(next);
        return result;
    }
    result = apply_config(loop, next, "reload", now, &outcome->changes, &warnings, &outcome->error);
    if (outcome->changes.count > MAX_LISTED_CHANGES)
        notify(&warnings, "%zu settings changed, and only the first %d are listed",
               outcome->changes.count, MAX_LISTED_CHANGES);
    if (!result)
        control_loop_confirm_change(loop, &warnings);
    return result;
}

static const char *text_of(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));

    return text ? text : "nothing";
}

static void log_outcome(const struct notifier *log, const struct reload_outcome *outcome)
{
    const struct config_changes *changes = &outcome->changes;

    for (size_t i = 0; i < json_array_size(outcome->warnings); i++)
        notify(log, "warning: %s", json_string_value(json_array_get(outcome->warnings, i)));
    for (size_t i = 0; i < min_u64(json_array_size(changes->rows), MAX_LOGGED_CHANGES); i++) {
        const json_t *row = json_array_get(changes->rows, i);

        notify(log, "[%s] %s: %s -> %s", text_of(row, "section"), text_of(row, "key"),
               text_of(row, "old"), text_of(row, "new"));
    }
    if (outcome->result)
        notify(log, "reload refused: %s", outcome->error.text);
    else
        notify(log, "reloaded: %zu change%s", changes->count, changes->count == 1 ? "" : "s");
}

/* Applies `next`; or, if `result` is a failure, records `cause`. */
static void finish_reload(struct control_loop *loop, struct reload *reload, tick_t now, int result,
                          struct config *next, const struct error *cause)
{
    struct reload_outcome *last = &reload->last;

    clear_outcome(last);
    last->warnings = json_array();
    if (result)
        last->error = *cause;
    last->result = result ? result : apply_loaded(loop, next, now, last);
    log_outcome(&loop->options.log, last);
    event_log_add(event_log_of(loop),
                  (struct event_header){now, EVENT_CONFIG, last->result ? "refused" : "reloaded",
                                        NO_EVENT_PORT},
                  last->result ? json_pack("{so}", "cause", ipc_text(last->error.text))
                               : json_pack("{sI}", "changes", (json_int_t)last->changes.count));
    assert(reload->ended + 1 == reload->begun);
    reload->loader = NULL;
    reload->ended = reload->begun;
    server_resume(daemon_of(loop)->server);
}

/* Starts a requested load, or applies a load that has finished. */
static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    struct reload *reload = state;
    struct config *next = NULL;
    struct error error;
    int result;

    if (reload->loader && config_loader_is_done(reload->loader)) {
        result = config_loader_finish(reload->loader, &next, &error);
        /* A file that is missing or too large is a bad file, as it is at the start. */
        finish_reload(loop, reload, now, result && result != -ENOMEM ? -EINVAL : result, next,
                      &error);
    } else if (reload->loader && now >= reload->deadline) {
        config_loader_abandon(reload->loader);
        result = error_set(&error, ETIMEDOUT, "the files were not read in %d s", LOAD_TIMEOUT_S);
        finish_reload(loop, reload, now, result, NULL, &error);
    } else if (!reload->loader && reload->wanted) {
        reload->wanted = false;
        reload->begun++;
        reload->deadline = now + LOAD_TIMEOUT_S * TICKS_PER_S;
        result = config_loader_start(reload->files, reload->file_count, &reload->loader, &error);
        if (result)
            finish_reload(loop, reload, now, result, NULL, &error);
    }
    return TICK_NEVER; /* the links' job makes the timer fire often enough */
}

static const struct control_job reload_job = {
    .order = 110,
    .state_bytes = sizeof(struct reload),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(reload_job);

void reload_request(const struct control_loop *loop)
{
    struct reload *reload = control_loop_state(loop, &reload_job);

    reload->wanted = true;
}

/* Requests a reload, and defers the reply until that reload has finished. */
static int run_reload(const struct command_context *context)
{
    const struct reload *reload = control_loop_state(context->loop, &reload_job);
    const struct reload_outcome *last = &reload->last;
    struct server_reply *reply = context->reply;
    uint64_t awaited;

    memcpy(&awaited, reply->cursor.position, sizeof(awaited));
    if (!awaited) {
        awaited = reload->begun + 1;
        memcpy(reply->cursor.position, &awaited, sizeof(awaited));
        reload_request(context->loop);
    }
    reply->deferred = reload->ended < awaited;
    reply->cursor.more = false;
    if (reply->deferred)
        return 0;
    json_array_extend(reply->warnings, last->warnings);
    if (last->result) {
        reply->error = last->error;
        return last->result;
    }
    return command_reply(context, "changes",
                         last->changes.rows ? json_incref(last->changes.rows) : json_array());
}
COMMAND_REGISTER(COMMAND_RELOAD, COMMAND_READS, run_reload); /* its job waits for the workers */
