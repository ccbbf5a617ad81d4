#include "tools/cli/tune/tune.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/cli/signals.h"
#include "tools/cli/tune/central.h"
#include "tools/cli/tune/suggest.h"
#include "tools/common/axis.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"
#include "tools/common/table.h"
#include "tools/common/tuning_report.h"

#define OUT_KEY "out="
#define WATCH_STEP (100 * TICKS_PER_MS)

struct tune_session {
    const struct client_options *options;
    const struct notifier *warnings;
    struct central_tuner central;
    double shown_trials;
};

void tune_visit_keys(enum command_id id,
                     void (*visit)(void *context, const struct setting *setting), void *context)
{
    static const struct setting out = {
        "out", SETTING_TEXT, .help = "Wait for the end, and save the result in this folder"};

    if (id == COMMAND_TUNE_START) {
        tune_options_visit(OPTIONS_OF_START, visit, context);
        visit(context, &out);
    } else if (id == COMMAND_TUNE_SUGGEST) {
        tune_options_visit(OPTIONS_OF_SUGGEST, visit, context);
    }
}

static void say(void *context, const char *text)
{
    (void)context;
    print_escaped(stderr, text, strlen(text));
    fputc('\n', stderr);
}

/* True if there was something new to show. */
static bool show_progress(struct tune_session *session, const json_t *status)
{
    const json_t *best = json_object_get(status, "best");
    double trials = json_get_number(status, "trials");

    if (trials == session->shown_trials || isnan(trials))
        return false;
    session->shown_trials = trials;
    if (trials == 0) {
        fputs("waiting for a lossless queue to congest\n", stderr);
        return true;
    }
    fprintf(stderr, "trial %3.0f", trials);
    if (!json_object_get(status, "tunings"))
        fprintf(stderr, " of %.0f", json_get_number(status, "budget"));
    fprintf(stderr, ": last good score %.1f, queue %s", json_get_number(best, "score"),
            value_label(UNIT_BYTES, json_get_number(best, "queue_bytes")).text);
    fprintf(stderr, ", throughput %s",
            value_label(UNIT_BPS, json_get_number(best, "throughput_bps")).text);
    if (json_object_get(status, "trying")) {
        const char *trying = json_get_text(status, "trying");

        fprintf(stderr, "; up to %.0f s left; trying ",
                ceil(json_get_number(status, "time_left_ns") / 1e9));
        print_escaped(stderr, trying, strlen(trying));
    }
    fputc('\n', stderr);
    return true;
}

static int print_json(json_t *body, struct error *error)
{
    json_t *result = json_pack("{sO}", "tune", body);
    int status = result ? client_print_json(result, error) : error_no_memory(error);

    json_decref(result);
    return status;
}

/* Adds a switch's INI fragment. Its name is untrusted, and must not become a path. */
static void add_fragment(json_t *fragments, const json_t *status, size_t n)
{
    struct ini_name name = {""};

    APPEND(&name, "best-%.63s", json_get_text(status, "switch"));
    for (char *at = name.text; (at = strchr(at, '/'));)
        *at = '_';

    struct ini_name file = name;
    APPEND(&file, ".ini");
    if (json_object_get(fragments, file.text)) /* two switches share a name */
        APPEND(&name, "~%zu", n + 1);
    APPEND(&name, ".ini");
    json_object_set_new(fragments, name.text, json_string(json_get_text(status, "fragment")));
}

/* `switches` has each switch's status. best.ini is written if all their fragments are the same. */
static int save(json_t *summary, const json_t *switches, const char *folder, struct error *error)
{
    const char *first = json_get_text(json_array_get(switches, 0), "fragment");
    json_t *fragments = json_object();
    bool alike = json_array_size(switches) > 0;

    for (size_t n = 0; json_array_size(switches) > 1 && n < json_array_size(switches); n++) {
        add_fragment(fragments, json_array_get(switches, n), n);
        alike = alike && !strcmp(first, json_get_text(json_array_get(switches, n), "fragment"));
    }
    if (alike)
        json_object_set_new(fragments, "best.ini", json_string(first));

    int result = tuning_prepare(folder, error);
    if (!result)
        result = tuning_write(summary, fragments, folder, error);
    json_decref(fragments);
    return result;
}

/* Saves the result if there is a folder, and prints it. Fails if the tuning failed. */
static int deliver(const struct tune_session *session, json_t *summary, const json_t *switches,
                   const char *folder, struct error *error)
{
    int result = summary && switches ? 0 : error_no_memory(error);

    if (!result && folder)
        result = save(summary, switches, folder, error);
    if (!result)
        result = session->options->json ? print_json(summary, error) : tuning_print(summary, error);
    if (!result && !strcmp(json_get_text(summary, "state"), "failed"))
        result = error_set(error, EIO, "%s", json_get_text(summary, "reason"));
    return result;
}

static int fetch(const struct tune_session *session, const char *noun, json_t **body,
                 struct error *error)
{
    return central_call(session->options, 0, (const char *const[]){"tune", noun}, 2,
                        session->warnings, body, error);
}

static int fetch_result(const struct tune_session *session, const char *folder, bool prints,
                        struct error *error)
{
    json_t *summary = NULL;
    int result = fetch(session, "history", &summary, error);
    json_t *switches = json_pack("[O]", summary);

    if (!result && !json_object_get(summary, "history"))
        result = error_set(error, ENOENT, "this switch's own tuner has not run");
    if (!result)
        result = prints ? deliver(session, summary, switches, folder, error)
                        : save(summary, switches, folder, error);
    json_decref(switches);
    json_decref(summary);
    return result;
}

static bool is_searching(const json_t *status)
{
    const char *state = json_get_text(status, "state");

    return !strcmp(state, "waiting") || !strcmp(state, "searching") || !strcmp(state, "recalling");
}

/* Follows the switch's own tuner until its search ends. Ctrl-C leaves the tuner running. */
static int watch(struct tune_session *session, const char *folder, struct error *error)
{
    bool searching = true;
    int result = 0;

    catch_signals(false);
    while (!result && searching) {
        json_t *status = NULL;

        result = fetch(session, "status", &status, error);
        show_progress(session, status);
        searching = is_searching(status);
        json_decref(status);
        if (searching && !sleep_until(clock_now() + WATCH_STEP))
            result =
                error_set(error, EINTR, "interrupted; the switch goes on tuning until `tune stop`");
    }
    release_signals();
    return result ? result : fetch_result(session, folder, true, error);
}

static void drive(struct tune_session *session, struct tuner *tuner)
{
    for (tick_t due; (due = tuner_poll(tuner, clock_now())) != TICK_NEVER;) {
        json_t *status = tuner_to_json(tuner, false);

        if (show_progress(session, status))
            central_report(&session->central, status);
        json_decref(status);
        if (!sleep_until(due))
            tuner_stop(tuner, "interrupted");
    }

    json_t *outcome = tuner_to_json(tuner, false);
    central_report(&session->central, outcome);
    json_decref(outcome);
}

static int tune_centrally(struct tune_session *session, const struct tune_options *options,
                          const char *folder, struct error *error)
{
    const struct tuner_ops ops = central_tuner_ops(&session->central);
    struct tuner *tuner = NULL;

    catch_signals(false);

    int result = central_begin(&session->central, error);
    if (!result)
        result = tuner_new(options, &ops, &(struct notifier){say, NULL}, &tuner, error);
    if (!result)
        drive(session, tuner);

    json_t *switches = central_end(&session->central),
           *summary = result ? NULL : tuner_to_json(tuner, true);
    release_signals();
    json_object_set(summary, "switches", switches);
    if (!result)
        result = deliver(session, summary, switches, folder, error);
    json_decref(summary);
    json_decref(switches);
    tuner_free(tuner);
    return result;
}

static int start(struct tune_session *session, const struct command_call *call, struct error *error)
{
    const char *words[IPC_MAX_WORDS] = {"tune", "start"}, *folder = NULL;
    struct tune_options options;
    size_t count = 2;
    json_t *none = NULL;

    for (size_t i = 0; i < call->argument_count; i++) {
        if (!strncasecmp(call->arguments[i], OUT_KEY, strlen(OUT_KEY)))
            folder = call->arguments[i] + strlen(OUT_KEY);
        else
            words[count++] = call->arguments[i];
    }
    if (folder && !*folder)
        return error_set(error, EINVAL, "out= needs a folder");

    int result = tune_options_parse(words + 2, count - 2, OPTIONS_OF_START, 1, &options, error);
    if (!result && folder)
        result = tuning_prepare(folder, error);
    if (result)
        return result;
    if (central_switch_count(session->options) > 1)
        return tune_centrally(session, &options, folder, error);
    result = central_call(session->options, 0, words, count, session->warnings, &none, error);
    json_decref(none);
    return result || !folder ? result : watch(session, folder, error);
}

static int print_body(const struct tune_session *session, enum command_id id, json_t *body,
                      struct error *error)
{
    if (session->options->json)
        return print_json(body, error);
    if (id == COMMAND_TUNE_STATUS)
        return tuning_print(body, error);

    json_t *shown = id == COMMAND_TUNE_HISTORY
                        ? json_pack("{sO*}", "history", json_object_get(body, "history"))
                        : json_incref(body);
    int result = tables_print(shown, session->options->all ? NULL : &commands[id].view, error);
    json_decref(shown);
    return result;
}

/* Sends the command to every switch, even if one fails. Returns the first error. */
static int forward_to_all(const struct tune_session *session, const struct invocation *invocation,
                          enum command_id id, struct error *error)
{
    size_t count = central_switch_count(session->options);
    json_t *bodies = json_array();
    int first = 0;

    for (size_t n = 0; n < count; n++) {
        struct error later;
        json_t *body = NULL;
        int result = central_call(session->options, n, invocation->words, invocation->count,
                                  session->warnings, &body, first ? &later : error);

        if (body && count > 1 && session->options->json)
            json_array_append(bodies, body);
        else if (body)
            result = print_body(session, id, body, first ? &later : error);
        json_decref(body);
        first = first ? first : result;
    }
    if (json_array_size(bodies) && !first)
        first = print_json(bodies, error);
    json_decref(bodies);
    return first;
}

static int tune_run(const struct invocation *invocation, const struct command_call *call,
                    struct error *error)
{
    struct tune_session session = {&invocation->options,
                                   &client_warnings,
                                   {.options = &invocation->options, .warnings = &client_warnings},
                                   .shown_trials = -1};

    if (call->id == COMMAND_TUNE_START)
        return start(&session, call, error);
    if (call->id == COMMAND_TUNE_SUGGEST)
        return suggest_run(&session.central, call, error);
    if (call->id != COMMAND_TUNE_WATCH && call->id != COMMAND_TUNE_SAVE)
        return forward_to_all(&session, invocation, call->id, error);
    if (central_switch_count(session.options) > 1)
        return error_set(error, EINVAL,
                         "this is for one switch's own tuner; a central one shows its "
                         "progress, and takes out=DIR");
    return call->id == COMMAND_TUNE_WATCH
               ? watch(&session, NULL, error)
               : fetch_result(&session, call->arguments[0], false, error);
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_START, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_STATUS, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_STOP, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_RESTORE, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_HISTORY, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_LEASE, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_WATCH, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_SAVE, tune_run);
CLI_FABRIC_HANDLER_REGISTER(COMMAND_TUNE_SUGGEST, tune_run);
