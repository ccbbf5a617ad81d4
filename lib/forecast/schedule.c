#include "lib/forecast/schedule.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/config/codecs.h"
#include "lib/forecast/datagram.h"

#define LINE_MAX_BYTES 4096
#define BLANKS " \t"
#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

struct written {
    const char *job;
    struct ip_address source, destination;
    uint64_t bytes, start, duration, qp, priority, id;
    double confidence;
};

static int parse_host(const char *text, void *value, struct error *error)
{
    struct ip_address *address = value;

    if (unicast_parse(text, address, error))
        return -EINVAL;
    if (address->version == 6) /* it may be IPv4 in the form of a GID */
        *address = datagram_address(address->bytes);
    return 0;
}

static void format_host(const void *value, struct setting_text *out)
{
    APPEND(out, "%s", ip_text(value).text);
}

static const struct setting_codec host_codec = {"address", false, parse_host, format_host};

#define AT(field) offsetof(struct written, field)
#define REQUIRED_KEYS 3 /* the first */

/* clang-format off */
const struct setting transfer_settings[] = {
    {"source", SETTING_CUSTOM, AT(source), .codec = &host_codec, .help = "the sender's address"},
    {"destination", SETTING_CUSTOM, AT(destination), .codec = &host_codec,
     .help = "the receiver's address"},
    {"bytes", SETTING_BYTES, AT(bytes), .help = "the payload"},
    {"start", SETTING_TIME, AT(start), .max = "86400s", .help = "how long from now it begins"},
    {"duration", SETTING_TIME, AT(duration), .max = "86400s", .help = "how long it lasts"},
    {"qp", SETTING_COUNT, AT(qp), .max = "16777215", .help = "the destination QP"},
    {"priority", SETTING_COUNT, AT(priority), .max = "7", .help = "its frames' priority"},
    {"confidence", SETTING_PROBABILITY, AT(confidence), .help = "that it will happen"},
    {"job", SETTING_TEXT, AT(job), .help = "the job's name"},
    {"id", SETTING_COUNT, AT(id), .max = "9223372036854775807",
     .help = "names it in the job, to revise or cancel it"},
    {0},
};
/* clang-format on */

static bool starts_pair(const char *at)
{
    size_t letters = strspn(at, KEY_LETTERS);

    return letters && *text_skip_blanks(at + letters) == '=';
}

/* Ends a value, which runs to the next KEY=, and returns what follows it. */
static char *cut_value(char *value)
{
    for (char *at = value; *at; at++) {
        if (strchr(BLANKS ",", *at) && starts_pair(at + 1)) {
            *at = '\0';
            return at + 1;
        }
    }
    return value + strlen(value);
}

/* Takes off blanks, a comma that separates it from the next pair, and quotes. */
static char *trim_value(char *value)
{
    value = text_trim(value);

    size_t length = strlen(value);
    if (length && value[length - 1] == ',') {
        value[length - 1] = '\0';
        length = strlen(text_trim(value));
    }
    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int read_pairs(char *at, struct written *written, struct error *error)
{
    unsigned given = 0;

    for (at = text_trim(at); *at;) {
        if (!starts_pair(at))
            return error_set(error, EINVAL, "'%.60s' is not KEY=VALUE", at);

        char *equals = strchr(at, '=');
        *equals = '\0';

        const char *key = text_trim(at);
        const struct setting *setting = setting_find(transfer_settings, key);
        if (!setting)
            return setting_unknown(transfer_settings, "transfer", key, error);
        if (given & 1U << (setting - transfer_settings))
            return error_set(error, EINVAL, "%s is given twice", setting->key);
        given |= 1U << (setting - transfer_settings);

        at = cut_value(equals + 1);
        const char *value = trim_value(equals + 1);
        if (!*value)
            return error_set(error, EINVAL, "%s has no value", setting->key);
        if (text_check_quote(value, error) || setting_parse(setting, value, written, error)) {
            error_prefix(error, "%s", setting->key);
            return -EINVAL;
        }
    }
    for (unsigned i = 0; i < REQUIRED_KEYS; i++)
        if (!(given & 1U << i))
            return error_set(error, EINVAL, "a transfer needs %s=", transfer_settings[i].key);
    return 0;
}

static int parse_line(char *line, struct forecast *forecast, struct error *error)
{
    struct written written = {.job = SCHEDULE_DEFAULT_JOB,
                              .priority = FORECAST_ANY_PRIORITY,
                              .id = SCHEDULE_NO_ID,
                              .confidence = 1};

    if (read_pairs(line, &written, error))
        return -EINVAL;
    if (!ip_compare(&written.source, &written.destination))
        return error_set(error, EINVAL, "the source and the destination are the same host");
    *forecast = (struct forecast){
        .id = written.id,
        .revision = SCHEDULE_REVISION,
        .source = written.source,
        .destination = written.destination,
        .qp = (uint32_t)written.qp,
        .priority = (uint8_t)written.priority,
        .confidence = (uint8_t)lround(written.confidence * 100),
        .bytes = written.bytes,
        .start = (int64_t)written.start,
        .duration = written.duration,
    };
    return forecast_name_job(forecast, written.job, error) ? -EINVAL
                                                           : forecast_check(forecast, error);
}

static int refuse_length(struct error *error)
{
    return error_set(error, EINVAL, "a transfer is written in at most %d bytes", LINE_MAX_BYTES);
}

int forecast_parse(const char *const *words, size_t count, struct forecast *forecast,
                   struct error *error)
{
    char line[LINE_MAX_BYTES + 2] = "";

    for (size_t i = 0; i < count; i++)
        text_append(line, sizeof(line), "%s%s", i ? " " : "", words[i]);
    return strlen(line) > LINE_MAX_BYTES ? refuse_length(error) : parse_line(line, forecast, error);
}

/* The length of a line without its comment, which starts with # or ; at the start of a word. */
static size_t uncommented(const char *line, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((line[i] == '#' || line[i] == ';') && (!i || isblank((unsigned char)line[i - 1])))
            return i;
    return length;
}

struct numbered {
    struct forecast forecast;
    unsigned line;
};

/* Returns 1 for a transfer, 0 for a line with none, or a negative errno. */
static int read_line(const char *start, size_t length, struct forecast *forecast,
                     struct error *error)
{
    char line[LINE_MAX_BYTES + 1];

    if (text_check_printable(start, length, error))
        return -EINVAL;
    length = uncommented(start, length);
    if (length > LINE_MAX_BYTES)
        return refuse_length(error);
    memcpy(line, start, length);
    line[length] = '\0';
    if (!*text_skip_blanks(line))
        return 0;
    return parse_line(line, forecast, error) ? -EINVAL : 1;
}

static int compare_names(const struct forecast *a, const struct forecast *b)
{
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return strcmp(a->job, b->job);
}

static int compare_rows(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    int order = compare_names(&a->forecast, &b->forecast);

    return order ? order : (a->line > b->line) - (a->line < b->line);
}

/* Refuses two lines with the same job and id, since one would be lost. Sorts the rows. */
static int check_distinct(const char *name, struct numbered *rows, size_t count,
                          struct error *error)
{
    qsort(rows, count, sizeof(*rows), compare_rows);
    for (size_t i = 1; i < count; i++)
        if (rows[i].forecast.id != SCHEDULE_NO_ID &&
            !compare_names(&rows[i - 1].forecast, &rows[i].forecast))
            return error_set(error, EINVAL, "%s:%u: line %u has the same job and id", name,
                             rows[i].line, rows[i - 1].line);
    return 0;
}

static int read_lines(const char *name, const char *text, size_t length, struct numbered *rows,
                      struct schedule *schedule, struct error *error)
{
    unsigned line = 1;

    for (size_t at = 0; at < length; line++) {
        const char *newline = memchr(text + at, '\n', length - at);
        size_t line_bytes = newline ? (size_t)(newline - text) - at : length - at;
        struct forecast forecast;
        int found = read_line(text + at, line_bytes, &forecast, error);

        if (found < 0) {
            error_prefix(error, "%s:%u", name, line);
            return found;
        }
        if (found) {
            rows[schedule->count] = (struct numbered){forecast, line};
            schedule->transfers[schedule->count++] = forecast;
        }
        at += line_bytes + 1;
    }
    if (!schedule->count)
        return error_set(error, EINVAL, "%s: there is no transfer in it", name);
    return check_distinct(name, rows, schedule->count, error);
}

int schedule_parse(const char *name, const char *text, size_t length, struct schedule *schedule,
                   struct error *error)
{
    size_t most = 1 + length / strlen("source=destination=bytes=");
    struct numbered *rows = calloc(most, sizeof(*rows));

    *schedule = (struct schedule){calloc(most, sizeof(struct forecast)), 0};

    int result = rows && schedule->transfers ? read_lines(name, text, length, rows, schedule, error)
                                             : error_no_memory(error);
    free(rows);
    if (result) {
        free(schedule->transfers);
        *schedule = (struct schedule){0};
    }
    return result;
}

/* Drops comments and turns tabs into spaces, to keep the JSON request small. Line numbers stay. */
static void strip(struct text *text)
{
    char *to = text->bytes;

    for (const char *line = text->bytes; *line;) {
        size_t length = strcspn(line, "\n"), kept = uncommented(line, length);

        for (size_t i = 0; i < kept; i++)
            *to++ = (char)(line[i] == '\t' ? ' ' : line[i]);
        line += length;
        if (*line)
            *to++ = *line++;
    }
    *to = '\0';
    text->length = (size_t)(to - text->bytes);
}

int schedule_read(const char *path, struct text *text, struct error *error)
{
    struct schedule schedule;
    /* The file may be UTF-16, and so twice as long as its text. */
    int result = text_read(path, (struct text_limits){2 * SCHEDULE_MAX_BYTES, SCHEDULE_MAX_BYTES},
                           text, error);

    if (result == -EFBIG || (!result && text->length > SCHEDULE_MAX_BYTES))
        return error_set(error, EINVAL, "%s: a schedule has at most %d KiB", path,
                         SCHEDULE_MAX_BYTES >> 10);
    if (result || schedule_parse(path, text->bytes, text->length, &schedule, error))
        return -EINVAL;
    free(schedule.transfers);
    strip(text);
    return 0;
}
