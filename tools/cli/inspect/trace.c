/* `trace`: prints the switch's decisions on each traced frame. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/cli/inspect/collector.h"
#include "tools/common/cell.h"

struct trace_client {
    bool json;
    uint64_t printed;
};

/* Prints nothing if the key's value is null. */
static void print_cell(const char *before, int width, const json_t *row, const char *key)
{
    json_t *value = json_object_get(row, key);
    char *text = json_is_null(value) ? NULL : cell_text(key, value);

    if (text)
        printf("%s%*s", before, width, text);
    free(text);
}

static void print_trace_record(const json_t *frame, bool is_first)
{
    const json_t *step;
    size_t index;

    print_cell(is_first ? "frame " : "\nframe ", 0, frame, "frame");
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

static int take(void *context, const json_t *reply, struct error *error)
{
    struct trace_client *trace = context;
    const json_t *frame;
    size_t index;

    json_array_foreach (json_object_get(reply, "frames"), index, frame) {
        if (!trace->json)
            print_trace_record(frame, !trace->printed);
        else if (client_print_json(frame, error))
            return -ENOMEM;
        trace->printed++;
    }
    return client_flush(error);
}

static int trace_run(const struct invocation *invocation, const struct command_call *call,
                     struct error *error)
{
    struct trace_client trace = {.json = invocation->options.json};
    struct trace_keys keys = {0};
    int result = command_keys(call, &keys, error);

    if (!result)
        result = collector_run(&(struct collector){"trace", invocation, &keys.filter, take, NULL,
                                                   &trace, STDOUT_FILENO},
                               error);
    if (!result && !trace.printed)
        return error_set(error, ENOENT, "no frame matched before the trace ended");
    return result;
}

CLI_HANDLER_REGISTER(COMMAND_TRACE, trace_run);
