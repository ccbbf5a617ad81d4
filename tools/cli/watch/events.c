/* `events`: polls each switch for the events after a cursor, and prints them in order of time. */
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
#include "tools/cli/fabric/switches.h"
#include "tools/cli/handlers.h"
#include "tools/cli/signals.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"

#define POLL_EVERY (50 * TICKS_PER_MS)
#define NS_PER_MS 1000000
#define NS_PER_S 1000000000

/* How far one switch's events have been read. */
struct event_source {
    char run[64]; /* the id of the switch process that the cursor belongs to; "" at first */
    uint64_t cursor;
    bool has_more; /* so the next request need not wait */
    bool is_unreachable;
    json_t *pending; /* read and not yet printed, from `next` on */
    size_t next;
};

struct event_follower {
    const struct invocation *invocation;
    struct event_query query;
    struct switch_set switches;
    struct event_source sources[MAX_SOCKETS];
    uint64_t printed;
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
    const char *name = json_get_text(event, "switch"), *key;
    json_t *value;

    print_time(json_get_count(event, "time_ns"));
    if (*name) {
        putchar(' ');
        print_escaped(stdout, name, strlen(name));
    }
    if (!failed)
        printf(" %-6s %s", kind, what);
    json_object_foreach (event, key, value) {
        if (json_is_null(value) || !strcmp(key, "seq") || !strcmp(key, "time_ns") ||
            !strcmp(key, "kind") || !strcmp(key, "event") || !strcmp(key, "switch"))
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

static void add_event(struct event_follower *follower, size_t n, json_t *event)
{
    json_array_append_new(follower->sources[n].pending,
                          follower->invocation->options.is_fabric
                              ? row_of_switch(follower->switches.each[n].name.text, event)
                              : json_incref(event));
}

static void add_missed(struct event_follower *follower, size_t n, const json_t *reply)
{
    const json_t *next = json_array_get(json_object_get(reply, "events"), 0);
    uint64_t wall_ns = next ? json_get_count(next, "time_ns") : (uint64_t)time(NULL) * NS_PER_S;
    json_t *event = json_pack("{sI ss ss sO}", "time_ns", (json_int_t)wall_ns, "kind", "switch",
                              "event", "missed", "events", json_object_get(reply, "missed"));

    add_event(follower, n, event);
    json_decref(event);
}

static bool has_enough(const struct event_follower *follower)
{
    return follower->query.count && follower->printed == follower->query.count;
}

static int take_reply(struct event_follower *follower, size_t n, const json_t *reply,
                      struct error *error)
{
    struct event_source *source = &follower->sources[n];
    const json_t *events = json_object_get(reply, "events");
    const char *run = json_get_text(reply, "run"), *name = follower->switches.each[n].name.text;

    if (!json_is_array(events) || !*run || strlen(run) >= sizeof(source->run))
        return error_set(error, EPROTO, "the switch's answer holds no events");

    bool has_restarted = *source->run && strcmp(source->run, run) != 0;
    if (has_restarted || source->is_unreachable)
        notify(&client_warnings, "%s %s", *name ? name : "the switch",
               has_restarted ? "has restarted" : "answers again");
    snprintf(source->run, sizeof(source->run), "%s", run);
    source->is_unreachable = false;
    source->cursor = has_restarted ? 0 : json_get_count(reply, "cursor");
    source->has_more = has_restarted || json_is_true(json_object_get(reply, "more"));
    if (has_restarted) /* this reply used the old process's cursor */
        return 0;
    if (json_get_count(reply, "missed"))
        add_missed(follower, n, reply);
    for (size_t i = 0; i < json_array_size(events); i++)
        add_event(follower, n, json_array_get(events, i));
    return 0;
}

/* A cursor, once there is one, overrides the keys that say where to begin. */
static int ask(const struct event_follower *follower, size_t n, json_t **reply, struct error *error)
{
    const struct invocation *invocation = follower->invocation;
    const char *words[IPC_MAX_WORDS + 1];
    size_t count = invocation->count;
    char after[sizeof("after=18446744073709551615")];

    memcpy(words, invocation->words, count * sizeof(*words));
    snprintf(after, sizeof(after), "after=%" PRIu64, follower->sources[n].cursor);
    if (*follower->sources[n].run)
        words[count++] = after;
    return switches_call(&follower->switches, n, words, count, &client_warnings, reply, error);
}

static int fetch(struct event_follower *follower, size_t n, struct error *error)
{
    struct event_source *source = &follower->sources[n];
    json_t *reply;
    int result = ask(follower, n, &reply, error);

    source->has_more = false;
    if (!result) {
        result = take_reply(follower, n, reply, error);
        json_decref(reply);
        return result;
    }
    if (result == -EINTR)
        return result;
    if ((!*source->run && !follower->invocation->options.is_fabric) || !follower->query.follow ||
        result == -EINVAL)
        return result == -EPIPE ? -EIO : result; /* -EPIPE is kept for a closed output */
    if (!source->is_unreachable)
        notify(&client_warnings, "%s; waiting for it", error->text);
    source->is_unreachable = true;
    return 0;
}

static json_t *next_event(const struct event_source *source)
{
    return json_array_get(source->pending, source->next);
}

/* Stops where a switch may have an earlier event that has not been read yet. */
static int print_pending(struct event_follower *follower, struct error *error)
{
    int result = 0;

    while (!result && !has_enough(follower)) {
        struct event_source *first = NULL;

        for (struct event_source *each = follower->sources;
             each < follower->sources + follower->switches.count; each++) {
            if (!next_event(each) && each->has_more)
                return 0;
            if (next_event(each) && (!first || json_get_count(next_event(each), "time_ns") <
                                                   json_get_count(next_event(first), "time_ns")))
                first = each;
        }
        if (!first)
            break;
        follower->printed += json_object_get(next_event(first), "seq") != NULL;
        result = print_event(follower, next_event(first), error);
        first->next++;
    }
    return result;
}

/* Asks the switches whose events have all been printed. Sets whether any has more. */
static int poll_switches(struct event_follower *follower, bool *has_more, struct error *error)
{
    struct switch_outcomes outcomes = {0};

    *has_more = false;
    for (size_t n = 0; n < follower->switches.count; n++) {
        struct event_source *source = &follower->sources[n];
        int result = 0;

        if (!next_event(source)) {
            json_array_clear(source->pending);
            source->next = 0;
            result = fetch(follower, n, error);
        }
        outcomes_add(&outcomes, result, error);
        *has_more |= source->has_more;
    }

    int result = print_pending(follower, error);
    return result ? result : outcomes_result(&outcomes, error);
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
        bool is_last = clock_now() >= end, has_more;
        int result = poll_switches(follower, &has_more, error);

        if (result || is_last || has_enough(follower) || reader_has_left() ||
            (!follower->query.follow && !has_more) ||
            !sleep_until(has_more ? 0 : min_u64(end, clock_now() + POLL_EVERY)))
            return result == -EINTR || result == -EPIPE ? 0 : result;
    }
}

static int events_run(const struct invocation *invocation, const struct command_call *call,
                      struct error *error)
{
    struct event_follower follower = {.invocation = invocation};
    struct sigaction broken_pipe;
    sigset_t mask;
    int result = event_query_parse(call->arguments, call->argument_count, &follower.query, error);

    if (result)
        return result;
    if (invocation->options.is_fabric && follower.query.after != SETTING_AUTO)
        return error_set(error, EINVAL, "after= is one switch's own number; give it one socket");
    switches_find(&follower.switches, &invocation->options);
    for (size_t n = 0; n < follower.switches.count; n++)
        follower.sources[n].pending = json_array();
    /* Signals stay unblocked, since interrupting a request for events loses nothing. */
    sigprocmask(SIG_BLOCK, NULL, &mask);
    catch_signals(false);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &broken_pipe);
    result = follow(&follower, error);
    sigaction(SIGPIPE, &broken_pipe, NULL);
    release_signals();
    for (size_t n = 0; n < follower.switches.count; n++)
        json_decref(follower.sources[n].pending);
    return result;
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_EVENTS, events_run);
