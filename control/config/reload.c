#include "control/config/reload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/config/apply.h"
#include "control/config/loader.h"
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
    char *files[];
};

/*
 * Links stay unresolved, since replacing one is a way to replace the file. A path stays relative
 * if the switch may not walk the folders above its own.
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

int reload_open(const char *const *files, size_t count, struct reload **reload, struct error *error)
{
    struct reload *made = calloc(1, sizeof(*made) + count * sizeof(char *));

    if (!made)
        return error_no_memory(error);
    while (made->file_count < count &&
           (made->files[made->file_count] = absolute_path(files[made->file_count])))
        made->file_count++;
    if (made->file_count < count) {
        reload_close(made);
        return error_no_memory(error);
    }
    *reload = made;
    return 0;
}

static void clear_outcome(struct reload_outcome *outcome)
{
    json_decref(outcome->changes.rows);
    json_decref(outcome->warnings);
    *outcome = (struct reload_outcome){0};
}

void reload_close(struct reload *reload)
{
    if (!reload)
        return;
    if (reload->loader)
        config_loader_abandon(reload->loader);
    clear_outcome(&reload->last);
    for (size_t i = 0; i < reload->file_count; i++)
        free(reload->files[i]);
    free(reload);
}

void reload_request(struct reload *reload)
{
    reload->wanted = true;
}

int reload_command(struct daemon *daemon, struct server_reply *reply)
{
    struct reload *reload = daemon->reload;
    const struct reload_outcome *last = &reload->last;
    uint64_t awaited;

    memcpy(&awaited, reply->cursor.position, sizeof(awaited));
    if (!awaited) {
        awaited = reload->begun + 1;
        memcpy(reply->cursor.position, &awaited, sizeof(awaited));
        reload_request(reload);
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
    reply->result = json_pack("{so}", "changes",
                              last->changes.rows ? json_incref(last->changes.rows) : json_array());
    return reply->result ? 0 : error_no_memory(&reply->error);
}

/* Owns `next`. */
static int apply_loaded(struct daemon *daemon, struct config *next, struct reload_outcome *outcome)
{
    const struct notifier warnings = warnings_into(outcome->warnings);
    int result = config_check_restarts(sw_config(daemon->sw), next, &warnings, &outcome->error);

    if (result || config_reads_alike(sw_config(daemon->sw), next)) {
        config_free(next);
        return result;
    }
    result = apply_config(daemon, next, "reload", &outcome->changes, &warnings, &outcome->error);
    if (outcome->changes.count > MAX_LISTED_CHANGES)
        notify(&warnings, "%zu settings changed, and only the first %d are listed",
               outcome->changes.count, MAX_LISTED_CHANGES);
    daemon_wait_for_workers(daemon);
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

/* With `next`, or with null and the cause. */
static void finish_reload(struct daemon *daemon, int result, struct config *next,
                          const struct error *cause)
{
    struct reload *reload = daemon->reload;
    struct reload_outcome *last = &reload->last;

    clear_outcome(last);
    last->warnings = json_array();
    if (result)
        last->error = *cause;
    last->result = result ? result : apply_loaded(daemon, next, last);
    log_outcome(&daemon->log, last);
    event_log_add(daemon->event_log,
                  (struct event_header){eal_now(), EVENT_CONFIG,
                                        last->result ? "refused" : "reloaded", NO_EVENT_PORT},
                  last->result ? json_pack("{so}", "cause", ipc_text(last->error.text))
                               : json_pack("{sI}", "changes", (json_int_t)last->changes.count));
    reload->loader = NULL;
    reload->ended = reload->begun;
    server_resume(daemon->server);
}

void reload_poll(struct daemon *daemon, tick_t now)
{
    struct reload *reload = daemon->reload;
    struct config *next = NULL;
    struct error error;
    int result;

    if (reload->loader && config_loader_is_done(reload->loader)) {
        result = config_loader_finish(reload->loader, &next, &error);
        /* A file that is missing or too large is a bad file, as it is at the start. */
        finish_reload(daemon, result && result != -ENOMEM ? -EINVAL : result, next, &error);
    } else if (reload->loader && now >= reload->deadline) {
        config_loader_abandon(reload->loader);
        result = error_set(&error, ETIMEDOUT, "the files were not read in %d s", LOAD_TIMEOUT_S);
        finish_reload(daemon, result, NULL, &error);
    } else if (!reload->loader && reload->wanted) {
        reload->wanted = false;
        reload->begun++;
        reload->deadline = now + LOAD_TIMEOUT_S * TICKS_PER_S;
        result = config_loader_start(reload->files, reload->file_count, &reload->loader, &error);
        if (result)
            finish_reload(daemon, result, NULL, &error);
    }
}
