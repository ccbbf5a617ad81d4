/* `events`: polls the switch for the events after a cursor, and prints them. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/api/events.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/cli/signals.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"

#define POLL_EVERY (50 * TICKS_PER_MS)
#define NS_PER_MS 1000000
#define NS_PER_S 1000000000

struct event_follower {
    const struct invocation *invocation;
    const struct notifier *warnings;
    struct event_query query;
    char run[64]; /* the id of the switch process that the cursor belongs to; "" at first */
    uint64_t cursor;
    uint64_t printed;
    bool has_more; /* so the next request need not wait */
    bool is_unreachable;
};

static void print_time(uint64_t wall_ns)
{
    time_t seconds = (time_t)(wall_ns / NS_PER_S);
    char text[64] = "";
    struct tm local;

    if (localtime_r(&seconds, &local))
        strftime(text, sizeof(text), "%F %T", &local);
    printf("%s.%03u", text, (unsigned)(wall_ns % NS_PER_S / NS_PER_MS));
}

/* Prints the time, the kind and the event, then KEY=VALUE for each other key that has a value. */
static int print_line(json_t *event, struct error *error)
{
    char *kind = cell_text("", json_object_get(event, "kind"));
    char *what = cell_text("", json_object_get(event, "event"));
    bool failed = !kind || !what;
    const char *key;
    json_t *value;

    print_time(json_get_count(event, "time_ns"));
    if (!failed)
        printf(" %-6s %s", kind, what);
    json_object_foreach (event, key, value) {
        if (json_is_null(value) || !strcmp(key, "seq") || !strcmp(key, "time_ns") ||
            !strcmp(key, "kind") || !strcmp(key, "event"))
            continue;

        char *label = cell_label(key), *text = cell_text(key, value);
        failed |= !label || !text;
        if (label && text)
            printf(strchr(text, ' ') ? " %s=\"%s\"" : " %s=%s", label, text);
        free(label);
        free(text);
    }
    putchar('\n');
    free(kind);
    free(what);
    return failed ? error_no_memory(error) : 0;
}

/* -EPIPE and -EINTR mean that the stream has ended normally. */
static int print_event(const struct event_follower *follower, json_t *event, struct error *error)
{
    int result = follower->invocation->options.json ? client_print_json(event, error)
                                                    : print_line(event, error);

    return result ? result : client_flush(error);
}

static int print_missed(const struct event_follower *follower, const json_t *reply,
                        struct error *error)
{
    const json_t *next = json_array_get(json_object_get(reply, "events"), 0);
    uint64_t wall_ns = next ? json_get_count(next, "time_ns") : (uint64_t)time(NULL) * NS_PER_S;
    json_t *event = json_pack("{sI ss ss sO}", "time_ns", (json_int_t)wall_ns, "kind", "switch",
                              "event", "missed", "events", json_object_get(reply, "missed"));
    int result = event ? print_event(follower, event, error) : error_no_memory(error);

    json_decref(event);
    return result;
}

static bool has_enough(const struct event_follower *follower)
{
    return follower->query.count && follower->printed == follower->query.count;
}

static int take_reply(struct event_follower *follower, const json_t *reply, struct error *error)
{
    const json_t *events = json_object_get(reply, "events");
    const char *run = json_get_text(reply, "run");

    if (!json_is_array(events) || !*run || strlen(run) >= sizeof(follower->run))
        return error_set(error, EPROTO, "the switch's answer holds no events");

    bool has_restarted = *follower->run && strcmp(follower->run, run) != 0;
    if (has_restarted || follower->is_unreachable)
        notify(follower->warnings,
               has_restarted ? "the switch has restarted" : "the switch answers again");
    snprintf(follower->run, sizeof(follower->run), "%s", run);
    follower->is_unreachable = false;
    follower->cursor = has_restarted ? 0 : json_get_count(reply, "cursor");
    follower->has_more = has_restarted || json_is_true(json_object_get(reply, "more"));
    if (has_restarted) /* this reply used the old process's cursor */
        return 0;

    int result = json_get_count(reply, "missed") ? print_missed(follower, reply, error) : 0;
    for (size_t i = 0; i < json_array_size(events) && !result && !has_enough(follower); i++) {
        result = print_event(follower, json_array_get(events, i), error);
        follower->printed++;
    }
    return result;
}

/* A cursor, once there is one, overrides the keys that say where to begin. */
static int ask(const struct event_follower *follower, json_t **reply, struct error *error)
{
    const struct invocation *invocation = follower->invocation;
    const char *words[IPC_MAX_WORDS + 1];
    size_t count = invocation->count;
    char after[sizeof("after=18446744073709551615")];

    memcpy(words, invocation->words, count * sizeof(*words));
    snprintf(after, sizeof(after), "after=%" PRIu64, follower->cursor);
    if (*follower->run)
        words[count++] = after;
    return client_call(&invocation->options, words, count, follower->warnings, reply, error);
}

static int fetch(struct event_follower *follower, struct error *error)
{
    json_t *reply;
    int result = ask(follower, &reply, error);

    follower->has_more = false;
    if (!result) {
        result = take_reply(follower, reply, error);
        json_decref(reply);
        return result;
    }
    if (result == -EINTR)
        return result;
    if (!*follower->run || !follower->query.follow || result == -EINVAL)
        return result == -EPIPE ? -EIO : result; /* -EPIPE is kept for a closed output */
    if (!follower->is_unreachable)
        notify(follower->warnings, "%s; waiting for it", error->text);
    follower->is_unreachable = true;
    return 0;
}

static bool reader_has_left(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    return poll(&output, 1, 0) > 0;
}

static int follow(struct event_follower *follower, struct error *error)
{
    tick_t end = follower->query.term ? clock_now() + follower->query.term : TICK_NEVER;

    for (;;) {
        bool is_last = clock_now() >= end;
        int result = fetch(follower, error);

        if (result || is_last || has_enough(follower) || reader_has_left() ||
            (!follower->query.follow && !follower->has_more) ||
            !sleep_until(follower->has_more ? 0 : min_u64(end, clock_now() + POLL_EVERY)))
            return result == -EINTR || result == -EPIPE ? 0 : result;
    }
}

static int events_run(const struct invocation *invocation, const struct command_call *call,
                      struct error *error)
{
    struct event_follower follower = {.invocation = invocation, .warnings = &client_warnings};
    struct sigaction broken_pipe;
    sigset_t mask;
    int result = event_query_parse(call->arguments, call->argument_count, &follower.query, error);

    if (result)
        return result;
    /* Signals stay unblocked, since interrupting a request for events loses nothing. */
    sigprocmask(SIG_BLOCK, NULL, &mask);
    catch_signals(false);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &broken_pipe);
    result = follow(&follower, error);
    sigaction(SIGPIPE, &broken_pipe, NULL);
    release_signals();
    return result;
}

CLI_HANDLER_REGISTER(COMMAND_EVENTS, events_run);
