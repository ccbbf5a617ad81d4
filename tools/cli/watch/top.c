#include "tools/cli/watch/top.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "lib/api/watch.h"
#include "tools/cli/client.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/handlers.h"
#include "tools/cli/signals.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"

#define INTERACTIVE_TIMEOUT_MS                                                                     \
    5000 /* shorter than the default, since keys go unread during a request */
#define FIRST_SCREEN (250 * TICKS_PER_MS)
#define SHORTEST_WINDOW ((tick_t)TOP_SHORTEST_WINDOW_NS * TICKS_PER_NS)
#define PIPED_QPS 10
#define MOST_QPS 100

struct top {
    struct top_keys keys;
    struct client_options options;
    bool on_screen;
    struct screen screen;
    struct switch_set switches;
    struct top_sample {
        json_t *counters; /* the latest, or null */
        tick_t asked_at;
    } samples[MAX_SOCKETS];
    json_t *rates;
    int result; /* of the latest request */
    struct error *error;
};

static int fetch(struct top *top, size_t n, json_t **counters)
{
    json_t *reply;
    int result = switches_call(&top->switches, n, (const char *const[]){"top", top->keys.port},
                               top->keys.port ? 2 : 1, NULL, &reply, top->error);

    *counters = json_incref(json_object_get(reply, "top"));
    json_decref(reply);
    if (!result && !*counters)
        return error_set(top->error, EPROTO, "the switch gave no sample");
    return result;
}

/* Sets `rates`, unless this is the switch's first sample. */
static int take_sample(struct top *top, size_t n, json_t **rates)
{
    struct top_sample *last = &top->samples[n];
    tick_t asked_at = clock_now();
    json_t *counters;
    int result = fetch(top, n, &counters);

    if (last->counters && json_get_number(counters, "counted_ns") < TOP_SHORTEST_WINDOW_NS) {
        json_decref(counters);
        sleep_until(clock_now() + SHORTEST_WINDOW);
        result = fetch(top, n, &counters);
    }
    if (result)
        return result;
    if (last->counters) {
        *rates = top_rates(last->counters, counters,
                           (double)(clock_now() - last->asked_at) / TICKS_PER_NS, top->keys.qps);
        result = *rates ? 0 : error_no_memory(top->error);
    }
    json_decref(last->counters);
    *last = (struct top_sample){counters, asked_at};
    return result;
}

/* A fabric is shown without the switches that do not answer, and names them. */
static void take_samples(struct top *top)
{
    json_t *merged = top->options.is_fabric ? json_pack("{s[] s[]}", "switches", "silent") : NULL;

    top->result = -ENOENT;
    for (size_t n = 0; n < top->switches.count; n++) {
        const char *name = top->switches.each[n].name.text;
        json_t *rates = NULL;
        int result = take_sample(top, n, &rates);

        top->result = top->result ? result : 0;
        if (result && result != -EINVAL)
            json_array_append_new(json_object_get(merged, "silent"), ipc_text(name));
        if (rates && merged)
            top_rates_merge(merged, name, rates);
        else if (rates)
            merged = json_incref(rates);
        json_decref(rates);
    }
    if (!top->result) {
        json_decref(top->rates);
        top->rates = json_incref(merged);
    }
    json_decref(merged);
}

static void draw_screen(const struct top *top)
{
    struct screen_size window = screen_get_size();

    window.rows--; /* a newline on the last row would scroll */
    window.columns--;
    fputs(SCREEN_HOME, stdout);
    if (top->result) {
        print_escaped(stdout, top->error->text, strlen(top->error->text));
        fputs(SCREEN_LINE_END, stdout);
    } else if (json_object_get(top->rates, "ports")) {
        top_draw(stdout, top->rates, window, top->options.all, SCREEN_LINE_END);
    }
    printf(SCREEN_CLEAR_REST "\x1b[%uH%sq leaves", window.rows + 1,
           top->result ? "trying again; " : "");
}

static void print_sample(struct top *top)
{
    if (top->options.json) {
        json_t *line = json_pack("{sO}", "top", top->rates);

        top->result = client_print_json(line, top->error);
        json_decref(line);
    } else {
        top_draw(stdout, top->rates, (struct screen_size){UINT_MAX, UINT_MAX}, top->options.all,
                 "\n");
        putchar('\n');
    }
}

static void suspend(struct top *top)
{
    screen_leave(&top->screen);
    release_signals();
    raise(SIGTSTP);
    catch_signals(true);
    screen_enter(&top->screen);
}

/* Returns false if the user quits, or the output fails. */
static bool wait_until(struct top *top, tick_t due)
{
    for (;;) {
        if (top->on_screen)
            draw_screen(top);
        if (fflush(stdout))
            return false;

        enum wake_reason reason = sleep_or_input(due, top->screen.keys);
        if (reason == WAKE_STOP || (reason == WAKE_INPUT && screen_quit_requested(&top->screen)))
            return false;
        if (reason == WAKE_SUSPEND)
            suspend(top);
        if (clock_now() >= due)
            return true;
    }
}

static int watch(struct top *top)
{
    tick_t due = clock_now() + (top->on_screen && top->keys.count != 1
                                    ? min_u64(top->keys.interval, FIRST_SCREEN)
                                    : top->keys.interval);

    for (uint64_t taken = 0; taken < top->keys.count || top->keys.count == SETTING_NONE; taken++) {
        bool was_lost = top->result;

        if (!wait_until(top, due))
            return 0;
        take_samples(top);
        if (!top->on_screen && !top->result && top->rates)
            print_sample(top);
        else if (!top->on_screen && !was_lost && taken + 1 != top->keys.count)
            client_report_error(top->result, top->error);
        due = max_u64(due + top->keys.interval, clock_now() + SHORTEST_WINDOW);
    }
    return top->result;
}

static int top_run(const struct invocation *invocation, const struct command_call *call,
                   struct error *error)
{
    const struct client_options *options = &invocation->options;
    struct top top = {.options = *options,
                      .on_screen = !options->json && screen_is_available(),
                      .screen.keys = -1,
                      .error = error};
    int result = command_keys(call, &top.keys, error);

    if (result)
        return result;
    if (top.keys.qps == SETTING_AUTO)
        top.keys.qps = top.on_screen ? MOST_QPS : PIPED_QPS;
    if (options->timeout_ms == DEFAULT_TIMEOUT_S * 1000)
        top.options.timeout_ms = INTERACTIVE_TIMEOUT_MS;
    switches_find(&top.switches, &top.options);
    take_samples(&top);
    if (top.result)
        return top.result;

    catch_signals(top.on_screen);
    if (top.on_screen)
        screen_enter(&top.screen);
    result = watch(&top);
    if (top.on_screen)
        screen_leave(&top.screen);
    release_signals();
    if (top.on_screen && top.keys.count != SETTING_NONE && top.rates && !top.result)
        /* Leaves it on screen. */
        top_draw(stdout, top.rates, screen_get_size(), options->all, "\n");
    json_decref(top.rates);
    for (size_t n = 0; n < top.switches.count; n++)
        json_decref(top.samples[n].counters);
    return result;
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_TOP, top_run);
