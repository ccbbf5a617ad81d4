/* ns-3's flow files: a count, then a flow on each line, with a port in HPCC's dialect. */
#include "tools/lab/traffic/flow_file.h"

#include <errno.h>
#include <inttypes.h>

#include "tools/lab/traffic/array.h"

#define PLAIN_WORDS 5
#define PLAIN_FORM "SRC DST PRIORITY BYTES START"
#define HPCC_WORDS 6
#define HPCC_FORM "SRC DST PRIORITY PORT BYTES START"

static const char *const start_unit_names[] = {"us", "ps", NULL};

static const struct setting settings[] = {
    SOURCE_PATTERN,
    SOURCE_TEXT("file", "An ns-3 flow file, or an htsim connection matrix"),
    {"start_unit", SETTING_CHOICE, offsetof(struct flow_file, start_unit), "us",
     .choices = start_unit_names, .help = "Of a matrix's starts"},
    SOURCE_START,
    SOURCE_PRIORITY,
    SOURCE_MESSAGE,
    {0},
};

int flow_file_add(struct flow_file *file, struct flow_file_entry flow, struct error *error)
{
    if (!array_make_room(&file->flows, file->count, sizeof(flow)))
        return error_no_memory(error);
    flow.number = (uint32_t)file->count;
    file->flows[file->count++] = flow;
    file->source.total_bytes += (double)flow.bytes;
    return 0;
}

static int read_host(const struct source_setup *setup, const struct tokens *tokens, size_t index,
                     const char *what, uint32_t *host, struct error *error)
{
    uint64_t node = 0;

    if (tokens_whole(tokens, index, what, 0, UINT64_MAX, &node, error))
        return -EINVAL;
    if (!setup_find_host(setup, node, host, error))
        return 0;
    error_prefix(error, "%s", what);
    return tokens_locate(tokens, error);
}

static int read_port(const struct tokens *tokens, uint64_t *port, struct error *error)
{
    const char *size = tokens->words[4];

    /* An older simulator has six columns too, and its start of 2.0 would pass for two bytes. */
    if (strchr(size, '.') && !strpbrk(size, "eE"))
        return tokens_refuse(tokens, error, "'%.60s' looks like a time, but six words are %s", size,
                             HPCC_FORM);
    return tokens_whole(tokens, 3, "the port", 0, UINT16_MAX, port, error);
}

static int read_flow(const struct source_setup *setup, const struct tokens *tokens,
                     struct flow_file_entry *flow, struct error *error)
{
    size_t last = tokens->count - 1;
    uint64_t priority = 0;
    uint64_t port = SOURCE_DEFAULT_PORT;

    if (read_host(setup, tokens, 0, "the source", &flow->source, error) ||
        read_host(setup, tokens, 1, "the destination", &flow->destination, error) ||
        tokens_whole(tokens, 2, "the priority", 0, 7, &priority, error) ||
        (tokens->count == HPCC_WORDS && read_port(tokens, &port, error)) ||
        tokens_check_size(tokens, tokens->words[last - 1], error) ||
        tokens_whole(tokens, last - 1, "the size", 1, TRAFFIC_MAX_BYTES, &flow->bytes, error) ||
        tokens_seconds(tokens, last, "the start", &flow->start, error))
        return -EINVAL;
    if (flow->source == flow->destination)
        return tokens_refuse(tokens, error, "host %.60s sends to itself", tokens->words[0]);
    if (flow->start > FLOW_FILE_MAX_START_S * TICKS_PER_S)
        return tokens_refuse(tokens, error, "the start '%.60s' is more than %d: it is in seconds",
                             tokens->words[last], FLOW_FILE_MAX_START_S);
    flow->port = (uint16_t)port;
    flow->priority = (uint8_t)priority;
    return 0;
}

/* The first flow sets the dialect, so that a word lost from a later line cannot shift the rest. */
static int check_dialect(const struct tokens *tokens, size_t *words, struct error *error)
{
    if (*words == PLAIN_WORDS)
        return tokens_expect(tokens, *words, PLAIN_FORM " as in the first flow", error);
    if (*words == HPCC_WORDS)
        return tokens_expect(tokens, *words, HPCC_FORM " as in the first flow", error);
    *words = tokens->count == HPCC_WORDS ? HPCC_WORDS : PLAIN_WORDS;
    return tokens_expect(tokens, *words, "SRC DST PRIORITY [PORT] BYTES START", error);
}

static int read_flows(struct flow_file *file, const struct source_setup *setup,
                      struct tokens *tokens, struct error *error)
{
    const char *matrix_key = setup_value(setup, "priority") ? "priority" : "start_unit";
    uint64_t count = 0;
    size_t words = 0;
    int result = 0;

    if (setup_value(setup, matrix_key))
        return setup_refuse(setup, matrix_key, error,
                            "is for htsim's matrices; ns-3's flow files state their own");
    if (tokens_expect(tokens, 1, "the number of flows", error) ||
        tokens_whole(tokens, 0, "the number of flows", 0, SOURCE_MAX_TRANSFERS, &count, error))
        return -EINVAL;
    while (file->count < count && (result = tokens_next(tokens, error)) > 0) {
        struct flow_file_entry flow = {0};

        if (check_dialect(tokens, &words, error) || read_flow(setup, tokens, &flow, error))
            return -EINVAL;
        if (flow_file_add(file, flow, error))
            return -ENOMEM;
    }
    if (result >= 0 && file->count < count)
        return tokens_refuse(tokens, error,
                             "the file ends after %zu of the %" PRIu64 " flows that it announces",
                             file->count, count);
    /* ns-3 stops at the count, so files may end in notes, or in flows that are not wanted. */
    if (result >= 0 && (result = tokens_skip_notes(tokens, error)) > 0)
        tokens_warn_surplus(tokens, count, "flows");
    return result < 0 ? result : 0;
}

static int read_either(struct flow_file *file, const struct source_setup *setup,
                       struct tokens *tokens, struct error *error)
{
    int result = tokens_next(tokens, error);

    if (result < 0)
        return result;
    if (!result)
        return tokens_refuse(tokens, error, "the file is empty: expected the number of flows");
    return matrix_begins_with(tokens->words[0]) ? matrix_read(file, setup, tokens, error)
                                                : read_flows(file, setup, tokens, error);
}

static int compare_flows(const void *a, const void *b)
{
    const struct flow_file_entry *first = a;
    const struct flow_file_entry *second = b;

    return first->start != second->start ? compare_u64(first->start, second->start)
                                         : compare_u64(first->number, second->number);
}

static int load(struct flow_file *file, const struct source_setup *setup, const char *path,
                struct error *error)
{
    struct tokens tokens;
    int result = tokens_open(&tokens, path, error);

    tokens.warnings = setup->spec->warnings;
    if (!result)
        result = read_either(file, setup, &tokens, error);
    else if (result != -ENOMEM)
        result = setup_locate_error(setup, "file", error);
    tokens_close(&tokens);
    if (result || !file->count)
        return result;
    qsort(file->flows, file->count, sizeof(*file->flows), compare_flows);
    file->source.transfer_count = (double)file->count;
    file->source.first_in_file = file->flows[0].start;
    if (file->triggers.count && !(file->places = calloc(file->count, sizeof(*file->places))))
        return error_no_memory(error);
    for (uint32_t i = 0; file->places && i < file->count; i++)
        file->places[file->flows[i].number] = i;
    return 0;
}

static int prepare(struct traffic_source *source, struct source_setup *setup, struct error *error)
{
    char *path = NULL;
    int result = setup->section ? setup_path(setup, "file", &path, error) : 0;

    if (!result)
        result =
            load((struct flow_file *)source, setup, path ? path : setup->spec->flows_path, error);
    free(path);
    return result;
}

static void release(struct traffic_source *source)
{
    struct flow_file *file = (struct flow_file *)source;

    free(file->flows);
    free(file->places);
    free(file->connections);
    triggers_release(&file->triggers);
}

static tick_t next_start(const struct flow_file *file)
{
    if (file->taken == file->count || file->flows[file->taken].start == TICK_NEVER)
        return TICK_NEVER;
    return file->source.start + file->flows[file->taken].start - file->source.time_base;
}

static tick_t next_time(const struct traffic_source *source)
{
    const struct flow_file *file = (const struct flow_file *)source;

    return min_u64(next_start(file), triggers_next_time(&file->triggers));
}

static void pop(struct traffic_source *source, struct transfer *transfer)
{
    struct flow_file *file = (struct flow_file *)source;
    const struct flow_file_entry *flow =
        &file->flows[next_start(file) <= triggers_next_time(&file->triggers)
                         ? file->taken++
                         : file->places[triggers_take(&file->triggers)]];

    transfer->source = flow->source;
    transfer->destination = flow->destination;
    transfer->bytes = flow->bytes;
    transfer->port = flow->port;
    transfer->priority = flow->priority;
    transfer->cookie = flow->number;
    if (file->connections && file->connections[flow->number] != TRAFFIC_FRESH_QP)
        transfer->connection = source->first_connection + file->connections[flow->number];
}

static void delivered(struct traffic_source *source, const struct transfer *transfer, tick_t now)
{
    triggers_activate(&((struct flow_file *)source)->triggers, (uint32_t)transfer->cookie,
                      TRIGGER_ON_RECEIVED, now);
}

static void completed(struct traffic_source *source, const struct transfer *transfer, tick_t now)
{
    triggers_activate(&((struct flow_file *)source)->triggers, (uint32_t)transfer->cookie,
                      TRIGGER_ON_SENT, now);
}

const struct traffic_source_type file_source = {
    .kind = "file",
    .size = sizeof(struct flow_file),
    .settings = settings,
    .prepare = prepare,
    .release = release,
    .next_time = next_time,
    .pop = pop,
    .delivered = delivered,
    .completed = completed,
};
