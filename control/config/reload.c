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
#define CHANGES_PER_PART 1000

struct reload {
    struct config_loader *loader; /* while the files are being read */
    struct config_update *update; /* while what they hold is being applied */
    tick_t deadline;
    bool wanted;
    uint64_t begun, ended;
    struct update_outcome last;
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

static void clear_outcome(struct update_outcome *outcome)
{
    json_decref(outcome->changes.rows);
    json_decref(outcome->warnings);
    *outcome = (struct update_outcome){0};
}

static void stop_job(void *state)
{
    struct reload *reload = state;

    if (reload->loader)
        config_loader_abandon(reload->loader);
    if (reload->update)
        config_update_release(reload->update);
    clear_outcome(&reload->last);
    for (size_t i = 0; i < reload->file_count; i++)
        free(reload->files[i]);
    free(reload->files);
}

static const char *text_of(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));

    return text ? text : "nothing";
}

static void log_outcome(const struct notifier *log, const struct update_outcome *outcome)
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

/* Keeps its own references to the outcome's arrays, which may be null. */
static void finish_reload(struct control_loop *loop, struct reload *reload, tick_t now,
                          const struct update_outcome *outcome)
{
    struct update_outcome *last = &reload->last;

    clear_outcome(last);
    *last = *outcome;
    json_incref(last->changes.rows);
    json_incref(last->warnings);

    const struct notifier warnings = warnings_into(last->warnings);
    if (last->changes.count > MAX_LISTED_CHANGES)
        notify(&warnings, "%zu settings changed, and only the first %d are listed",
               last->changes.count, MAX_LISTED_CHANGES);
    if (!last->result)
        control_loop_confirm_change(loop, &warnings);
    log_outcome(&loop->options.log, last);
    event_log_add(event_log_of(loop),
                  (struct event_header){now, EVENT_CONFIG, last->result ? "refused" : "reloaded",
                                        NO_EVENT_PORT},
                  last->result ? json_pack("{so}", "cause", ipc_text(last->error.text))
                               : json_pack("{sI}", "changes", (json_int_t)last->changes.count));
    assert(reload->ended + 1 == reload->begun);
    reload->ended = reload->begun;
    control_loop_resume(loop);
}

/* Hands the loaded configuration to an update. */
static int finish_load(struct control_loop *loop, struct reload *reload, tick_t now,
                       struct error *error)
{
    struct config *next = NULL;
    int result = config_loader_finish(reload->loader, &next, error);

    reload->loader = NULL;
    if (result) /* a file that is missing or too large is a bad file, as it is at the start */
        return result == -ENOMEM ? result : -EINVAL;
    reload->update = config_update_replace(loop, next, now);
    return reload->update ? 0 : error_no_memory(error);
}

/* Takes a reload one step on: from the request to the load, and from there to the update. */
static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    struct reload *reload = state;
    struct update_outcome failure = {0};

    if (reload->update && config_update_outcome(reload->update)) {
        finish_reload(loop, reload, now, config_update_outcome(reload->update));
        config_update_release(reload->update);
        reload->update = NULL;
    } else if (reload->loader && config_loader_is_done(reload->loader)) {
        failure.result = finish_load(loop, reload, now, &failure.error);
    } else if (reload->loader && now >= reload->deadline) {
        config_loader_abandon(reload->loader);
        reload->loader = NULL;
        failure.result =
            error_set(&failure.error, ETIMEDOUT, "the files were not read in %d s", LOAD_TIMEOUT_S);
    } else if (reload->begun == reload->ended && reload->wanted) {
        reload->wanted = false;
        reload->begun++;
        reload->deadline = now + LOAD_TIMEOUT_S * TICKS_PER_S;
        failure.result =
            config_loader_start(reload->files, reload->file_count, &reload->loader, &failure.error);
    }
    if (failure.result)
        finish_reload(loop, reload, now, &failure);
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

static void release_rows(void *rows)
{
    json_decref(rows);
}

/* Where a reply to `reload` stands. */
struct reload_position {
    uint64_t awaited; /* the number of the reload that answers it */
    size_t listed;    /* of the changes that the cursor holds */
};

static int reply_with_changes(const struct command_context *context, size_t *listed)
{
    struct reply_cursor *cursor = &context->reply->cursor;
    size_t count = json_array_size(cursor->held);
    json_t *part = json_array();

    while (part && *listed < count && json_array_size(part) < CHANGES_PER_PART)
        json_array_append(part, json_array_get(cursor->held, (*listed)++));
    cursor->more = *listed < count;
    return command_reply(context, "changes", part);
}

/* Requests a reload, and defers the reply until that reload has finished. */
static int run_reload(const struct command_context *context)
{
    const struct reload *reload = control_loop_state(context->loop, &reload_job);
    const struct update_outcome *last = &reload->last;
    struct server_reply *reply = context->reply;
    struct reload_position at;
    int result = 0;

    memcpy(&at, reply->cursor.position, sizeof(at));
    if (!at.awaited) {
        at.awaited = reload->begun + 1;
        reload_request(context->loop);
    }
    reply->deferred = reload->ended < at.awaited;
    if (!reply->deferred && !reply->cursor.held) {
        json_array_extend(reply->warnings, last->warnings);
        reply->error = last->error;
        result = last->result;
        reply_cursor_hold(&reply->cursor, json_incref(last->changes.rows), release_rows);
    }
    if (!reply->deferred && !result)
        result = reply_with_changes(context, &at.listed);
    memcpy(reply->cursor.position, &at, sizeof(at));
    return result;
}
COMMAND_REGISTER(COMMAND_RELOAD, COMMAND_READS, run_reload); /* its job waits for the workers */
