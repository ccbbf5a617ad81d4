/* `trace`: prints the switch's decisions on each traced frame. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/handlers.h"
#include "tools/cli/inspect/collector.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"

struct trace_client {
    bool json;
    uint64_t printed;
    json_t *held; /* a fabric's frames, which are printed at the end */
};

/* Prints nothing if the key's value is null. */
static void print_cell(const char *before, int width, const json_t *row, const char *key)
{
    json_t *value = json_object_get(row, key);
    char *text = !value || json_is_null(value) ? NULL : cell_text(key, value);

    if (text)
        printf("%s%*s", before, width, text);
    free(text);
}

static void print_trace_record(const json_t *frame, bool is_first)
{
    const json_t *step;
    size_t index;

    fputs(is_first ? "" : "\n", stdout);
    print_cell("", 0, frame, "switch");
    print_cell(json_object_get(frame, "switch") ? " frame " : "frame ", 0, frame, "frame");
    print_cell(": ", 0, frame, "source");
    print_cell(" > ", 0, frame, "destination");
    print_cell(", QP ", 0, frame, "qp");
    print_cell(", PSN ", 0, frame, "psn");
    print_cell(", opcode ", 0, frame, "opcode");
    json_array_foreach (json_object_get(frame, "steps"), index, step) {
        print_cell("\n", 8, step, "after_ns");
        print_cell("  ", -8, step, "step");
        print_cell("  ", 0, step, "text");
    }
    putchar('\n');
}

static int print_frame(struct trace_client *trace, const json_t *frame, struct error *error)
{
    bool is_first = !trace->printed++;

    if (trace->json)
        return client_print_json(frame, error);
    print_trace_record(frame, is_first);
    return 0;
}

static int take(void *context, const json_t *reply, struct error *error)
{
    struct trace_client *trace = context;
    json_t *frames = json_object_get(reply, "frames");

    if (trace->held) {
        merge_rows(trace->held, "frames", json_get_text(reply, "switch"), frames);
        return 0;
    }
    for (size_t i = 0; i < json_array_size(frames); i++)
        if (print_frame(trace, json_array_get(frames, i), error))
            return -ENOMEM;
    return client_flush(error);
}

static int compare_flows(const json_t *a, const json_t *b)
{
    int order = strcmp(json_get_text(a, "source"), json_get_text(b, "source"));

    if (!order)
        order = strcmp(json_get_text(a, "destination"), json_get_text(b, "destination"));
    return order ? order : compare_u64(json_get_count(a, "qp"), json_get_count(b, "qp"));
}

/* By QP, and then along its way: the TTL falls at each router, and time tells bridges apart. */
static int compare_frames(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int order = compare_flows(a, b);

    if (!order)
        order = compare_u64(json_get_count(b, "ttl"), json_get_count(a, "ttl"));
    return order ? order : compare_u64(json_get_count(a, "time_ns"), json_get_count(b, "time_ns"));
}

/* One line for the QP of the first frame, with each hop once. */
static void print_way(json_t *const *frames, size_t count)
{
    json_t *seen = json_object();

    print_cell("", 0, frames[0], "source");
    print_cell(" > ", 0, frames[0], "destination");
    print_cell(", QP ", 0, frames[0], "qp");
    for (size_t i = 0; i < count && !compare_flows(frames[0], frames[i]); i++) {
        const json_t *frame = frames[i];
        json_t *hop = json_sprintf("%s %s %s", json_get_text(frame, "switch"),
                                   json_get_text(frame, "ingress"), json_get_text(frame, "port"));

        if (hop && !json_object_get(seen, json_string_value(hop))) {
            json_object_set_new(seen, json_string_value(hop), json_true());
            print_cell(i ? ", " : ": ", 0, frame, "switch");
            print_cell(" (", 0, frame, "ingress");
            print_cell(" > ", 0, frame, *json_get_text(frame, "port") ? "port" : "end");
            putchar(')');
        }
        json_decref(hop);
    }
    putchar('\n');
    json_decref(seen);
}

static int print_held(struct trace_client *trace, struct error *error)
{
    const json_t *held = json_object_get(trace->held, "frames");
    const size_t count = json_array_size(held);
    json_t **frames = calloc(count + 1, sizeof(json_t *));
    int result = 0;

    if (!frames)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        frames[i] = json_array_get(held, i);
    qsort(frames, count, sizeof(json_t *), compare_frames);
    for (size_t i = 0; !result && i < count; i++) {
        if (!trace->json && *json_get_text(frames[i], "source") &&
            (!i || compare_flows(frames[i - 1], frames[i]))) {
            fputs(trace->printed++ ? "\n" : "", stdout);
            print_way(frames + i, count - i);
        }
        result = print_frame(trace, frames[i], error);
    }
    free(frames);
    return result;
}

static int trace_run(const struct invocation *invocation, const struct command_call *call,
                     struct error *error)
{
    struct trace_client trace = {.json = invocation->options.json,
                                 .held = invocation->options.is_fabric ? json_object() : NULL};
    struct trace_keys keys = {0};
    int result = command_keys(call, &keys, error);

    if (!result)
        result = collector_run(&(struct collector){"trace", invocation, &keys.filter, take, NULL,
                                                   &trace, STDOUT_FILENO},
                               error);
    if (!result && trace.held)
        result = print_held(&trace, error);
    json_decref(trace.held);
    if (!result && !trace.printed)
        return error_set(error, ENOENT, "no frame matched before the trace ended");
    return result;
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_TRACE, trace_run);
