/* htsim's connection matrices: counts, and then a line for each connection and each trigger. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "tools/lab/traffic/array.h"
#include "tools/lab/traffic/flow_file.h"

#define TICKS_PER_PS (TICKS_PER_NS / 1000.0)

enum matrix_count {
    COUNT_NODES,
    COUNT_CONNECTIONS,
    COUNT_TRIGGERS,
    COUNT_FAILURES,
    MATRIX_COUNTS,
};

/* What a connection's line says that only the whole file can resolve. */
struct connection_line {
    uint64_t id;
    uint64_t triggers[TRIGGER_USES]; /* ids, or 0 */
    uint32_t number, line;
    bool is_message; /* it shares a QP with the other messages of its id */
};

struct matrix_reader {
    struct flow_file *file;
    const struct source_setup *setup;
    struct tokens *tokens;
    uint64_t counts[MATRIX_COUNTS];
    struct connection_line *lines;
    bool has_warned;
};

/* MATRIX_COUNTS if the word names none. */
static size_t count_named(const char *word)
{
    static const char *const names[] = {"Nodes", "Connections", "Triggers", "Failures"};

    return word_index(word, names, ARRAY_SIZE(names));
}

bool matrix_begins_with(const char *word)
{
    return count_named(word) < MATRIX_COUNTS;
}

/* A matrix counts hosts from 0, whatever their ids in the topology. */
static int read_ends(const struct matrix_reader *reader, char *arrow, struct flow_file_entry *flow,
                     struct error *error)
{
    struct tokens ends = *reader->tokens;
    char *words[] = {ends.words[0], arrow + strlen("->")};
    const uint64_t last = reader->setup->spec->host_count - 1;
    uint64_t source = 0, destination = 0;

    *arrow = '\0';
    ends.words = words;
    if (tokens_whole(&ends, 0, "the source", 0, last, &source, error) ||
        tokens_whole(&ends, 1, "the destination", 0, last, &destination, error))
        return -EINVAL;
    flow->source = (uint32_t)source;
    flow->destination = (uint32_t)destination;
    return source == destination
               ? tokens_refuse(&ends, error, "host %" PRIu64 " sends to itself", source)
               : 0;
}

static int read_start(struct matrix_reader *reader, size_t index, tick_t *start,
                      struct error *error)
{
    double ticks = 0;

    if (tokens_real(reader->tokens, index, "the start", &ticks, error))
        return -EINVAL;
    if (ticks > 0 && !reader->has_warned && !setup_value(reader->setup, "start_unit")) {
        tokens_warn(reader->tokens,
                    "starts are read in microseconds, as by htsim_uec; for the picoseconds of "
                    "htsim's other programs, give this as a [traffic] file with start_unit = ps");
        reader->has_warned = true;
    }
    ticks *= reader->file->start_unit == START_IN_PS ? TICKS_PER_PS : TICKS_PER_US;
    if (ticks > FLOW_FILE_MAX_START_S * TICKS_PER_S)
        return tokens_refuse(reader->tokens, error, "the start '%.60s' is too late",
                             reader->tokens->words[index]);
    *start = (tick_t)llround(ticks);
    return 0;
}

/* Reads the value of the key at `index`. `prio` orders a receiver's pulls, which RoCE has not. */
static int read_key(struct matrix_reader *reader, size_t index, struct flow_file_entry *flow,
                    struct connection_line *line, struct error *error)
{
    static const char *const keys[] = {
        "trigger", "recv_done_trigger", "send_done_trigger", "id", "size", "prio", "msg", "start"};
    const struct tokens *tokens = reader->tokens;
    const size_t key = word_index(tokens->words[index], keys, ARRAY_SIZE(keys));
    uint64_t unused;
    uint64_t *const values[] = {&line->triggers[TRIGGER_STARTS],
                                &line->triggers[TRIGGER_ON_RECEIVED],
                                &line->triggers[TRIGGER_ON_SENT],
                                &line->id,
                                &flow->bytes,
                                &unused,
                                &unused};

    if (key == ARRAY_SIZE(keys))
        return tokens_refuse(tokens, error,
                             "'%.60s' is not start, size, id, msg, prio, trigger, "
                             "send_done_trigger or recv_done_trigger",
                             tokens->words[index]);
    if (index + 1 == tokens->count)
        return tokens_refuse(tokens, error, "%s has no value", keys[key]);
    if (key == ARRAY_SIZE(values))
        return read_start(reader, index + 1, &flow->start, error);
    line->is_message |= !strcmp(keys[key], "msg");
    if (values[key] == &flow->bytes && tokens_check_size(tokens, tokens->words[index + 1], error))
        return -EINVAL;
    return tokens_whole(tokens, index + 1, keys[key], values[key] == &flow->bytes,
                        TRAFFIC_MAX_BYTES, values[key], error);
}

static int read_connection(struct matrix_reader *reader, char *arrow, struct error *error)
{
    const struct tokens *tokens = reader->tokens;
    struct flow_file *file = reader->file;
    struct connection_line line = {.number = (uint32_t)file->count, tokens->line};
    struct flow_file_entry flow = {TICK_NEVER, .port = SOURCE_DEFAULT_PORT,
                                   .priority = (uint8_t)file->source.priority};

    if (read_ends(reader, arrow, &flow, error))
        return -EINVAL;
    for (size_t index = 1; index < tokens->count; index += 2) {
        const bool is_last = index + 1 == tokens->count;

        /* A message need not have a number. */
        if (!strcasecmp(tokens->words[index], "msg") &&
            (is_last || tokens->words[index + 1][0] > '9')) {
            line.is_message = true;
            index--;
        } else if (read_key(reader, index, &flow, &line, error)) {
            return -EINVAL;
        }
    }
    if (!flow.bytes)
        return tokens_refuse(tokens, error, "the connection has no size");
    if ((flow.start == TICK_NEVER) == !line.triggers[TRIGGER_STARTS])
        return tokens_refuse(tokens, error,
                             "a connection needs a start or a trigger, and not both");
    if (!array_make_room(&reader->lines, file->count, sizeof(line)))
        return error_no_memory(error);
    reader->lines[file->count] = line;
    return flow_file_add(file, flow, error);
}

static int read_trigger(const struct tokens *tokens, struct triggers *triggers, struct error *error)
{
    static const char *const words[] = {"oneshot", "multishot", "barrier", "id", "count"};
    const size_t kinds = TRIGGER_BARRIER + 1;
    uint64_t values[2] = {0}; /* the id and the count */
    unsigned kind = 0, kinds_named = 0;

    for (size_t index = 1; index < tokens->count; index++) {
        size_t word = word_index(tokens->words[index], words, ARRAY_SIZE(words));

        if (word < kinds) {
            kind = (unsigned)word;
            kinds_named++;
        } else if (word == ARRAY_SIZE(words) || ++index == tokens->count) {
            kinds_named = 0;
            break;
        } else if (tokens_whole(tokens, index, words[word], 0, UINT32_MAX, &values[word - kinds],
                                error)) {
            return -EINVAL;
        }
    }
    if (kinds_named != 1 || !values[0] || (kind == TRIGGER_BARRIER && !values[1]))
        return tokens_refuse(tokens, error,
                             "expected trigger id N, and then oneshot, multishot or barrier count "
                             "N, where N is at least 1");
    if (!array_make_room(&triggers->each, triggers->count, sizeof(*triggers->each)))
        return error_no_memory(error);
    triggers->each[triggers->count++] =
        (struct trigger){values[0], kind, (uint32_t)values[1], .line = tokens->line};
    return 0;
}

static int read_line(struct matrix_reader *reader, struct error *error)
{
    const struct tokens *tokens = reader->tokens;
    const char *word = tokens->words[0];
    const size_t count = count_named(word);
    const uint32_t hosts = reader->setup->spec->host_count;
    char *arrow = strstr(tokens->words[0], "->");

    if (arrow)
        return read_connection(reader, arrow, error);
    if (!strcasecmp(word, "trigger"))
        return read_trigger(tokens, &reader->file->triggers, error);
    if (!strcasecmp(word, "failure"))
        return tokens_refuse(tokens, error,
                             "a matrix cannot fail a link: use an [event] with `fail`");
    if (count == MATRIX_COUNTS)
        return tokens_refuse(tokens, error, "expected SRC->DST, a trigger or a count, not '%.60s'",
                             word);
    if (tokens_expect(tokens, 2, "a name and a count", error) ||
        tokens_whole(tokens, 1, "the count", 0, SOURCE_MAX_TRANSFERS, &reader->counts[count],
                     error))
        return -EINVAL;
    if (count == COUNT_NODES && reader->counts[count] > hosts)
        return tokens_refuse(tokens, error, "the matrix is for %" PRIu64 " hosts, and there are %u",
                             reader->counts[count], hosts);
    return 0;
}

static int refuse_at(const struct matrix_reader *reader, uint32_t line, struct error *error)
{
    reader->tokens->line = line;
    return tokens_locate(reader->tokens, error);
}

/* Triggers and connections' lines both begin with their id, so compare_words orders them. */
static int link_flow(const struct matrix_reader *reader, const struct connection_line *line,
                     struct error *error)
{
    struct triggers *triggers = &reader->file->triggers;

    for (enum trigger_use use = 0; use < TRIGGER_USES; use++) {
        const uint64_t *id = &line->triggers[use];
        const struct trigger *found =
            *id && triggers->count
                ? bsearch(id, triggers->each, triggers->count, sizeof(*found), compare_words)
                : NULL;

        if (*id && !found) {
            error_set(error, EINVAL, "there is no trigger %" PRIu64, *id);
            return refuse_at(reader, line->line, error);
        }
        triggers->flows[line->number].triggers[use] =
            found ? (uint32_t)(found - triggers->each) : NO_TRIGGER;
    }
    return 0;
}

static int link_triggers(const struct matrix_reader *reader, struct error *error)
{
    struct triggers *triggers = &reader->file->triggers;
    uint32_t unstarted = NO_TRIGGER;

    triggers->flow_count = (uint32_t)reader->file->count;
    triggers->flows = calloc(triggers->flow_count, sizeof(*triggers->flows));
    if (!triggers->flows)
        return error_no_memory(error);
    if (triggers->count)
        qsort(triggers->each, triggers->count, sizeof(*triggers->each), compare_words);
    for (uint32_t i = 1; i < triggers->count; i++) {
        const struct trigger *pair = &triggers->each[i - 1];

        if (pair[0].id == pair[1].id) {
            error_set(error, EINVAL, "there is already a trigger %" PRIu64, pair->id);
            return refuse_at(reader, (uint32_t)max_u64(pair[0].line, pair[1].line), error);
        }
    }
    for (uint32_t i = 0; i < triggers->flow_count; i++)
        if (link_flow(reader, &reader->lines[i], error))
            return -EINVAL;
    if (triggers_prepare(triggers, &unstarted, error))
        return -ENOMEM;
    if (unstarted == NO_TRIGGER)
        return 0;
    error_set(error, EINVAL, "trigger %" PRIu64 " would never start this connection",
              reader->lines[unstarted].triggers[TRIGGER_STARTS]);
    return refuse_at(reader, reader->lines[unstarted].line, error);
}

static int share_connections(const struct matrix_reader *reader, struct error *error)
{
    struct flow_file *file = reader->file;
    const struct connection_line *first = NULL; /* of the messages with this id */

    file->connections = calloc(file->count, sizeof(*file->connections));
    if (!file->connections)
        return error_no_memory(error);
    qsort(reader->lines, file->count, sizeof(*reader->lines), compare_words);
    for (const struct connection_line *line = reader->lines; line < reader->lines + file->count;
         line++) {
        file->connections[line->number] = TRAFFIC_FRESH_QP;
        if (!line->is_message || !line->id)
            continue;
        if (!first || first->id != line->id) {
            first = line;
            file->source.connection_count++;
        }
        if (file->flows[line->number].source != file->flows[first->number].source ||
            file->flows[line->number].destination != file->flows[first->number].destination) {
            error_set(error, EINVAL, "the messages of id %" PRIu64 " have different hosts",
                      line->id);
            return refuse_at(reader, (uint32_t)max_u64(line->line, first->line), error);
        }
        file->connections[line->number] = file->source.connection_count - 1;
    }
    return 0;
}

static int read_lines(struct matrix_reader *reader, struct error *error)
{
    const struct flow_file *file = reader->file;
    int result;

    do
        result = read_line(reader, error);
    while (!result && (result = tokens_next(reader->tokens, error)) > 0);
    if (result)
        return result;
    if (file->count != reader->counts[COUNT_CONNECTIONS] ||
        file->triggers.count != reader->counts[COUNT_TRIGGERS])
        return tokens_refuse(reader->tokens, error,
                             "the file has %zu connections and %u triggers, but announces %" PRIu64
                             " and %" PRIu64,
                             file->count, file->triggers.count, reader->counts[COUNT_CONNECTIONS],
                             reader->counts[COUNT_TRIGGERS]);
    return 0;
}

int matrix_read(struct flow_file *file, const struct source_setup *setup, struct tokens *tokens,
                struct error *error)
{
    struct matrix_reader reader = {file, setup, .tokens = tokens};
    int result = read_lines(&reader, error);

    if (!result && reader.lines)
        result = link_triggers(&reader, error);
    if (!result && reader.lines)
        result = share_connections(&reader, error);
    free(reader.lines);
    return result;
}
