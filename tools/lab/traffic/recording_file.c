#include "tools/lab/traffic/recording_file.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <jansson.h>

#include "tools/common/json.h"
#include "tools/lab/traffic/array.h"
#include "tools/lab/traffic/tokens.h"

#define AT(name) #name, offsetof(struct recording_entry, name)
#define DAY_NS ((int64_t)(FORECAST_MAX_TIME / TICKS_PER_NS))
#define FORECASTS (1 << VERB_FORECAST)
#define WITH_HOSTS (FORECASTS | 1 << VERB_TRANSFER)
#define ALL (WITH_HOSTS | 1 << VERB_WITHDRAW)

static const char *const verb_names[VERBS] = {"forecast", "withdraw", "transfer"};

static const struct numeric_field {
    const char *key;
    size_t offset;
    int64_t least, most;
    unsigned needed_by; /* a bit for each verb */
} numbers[] = {
    {AT(at_ns), 0, INT64_MAX, ALL},
    {AT(id), 0, INT64_MAX, ALL},
    {AT(bytes), 1, INT64_C(1) << 40, WITH_HOSTS},
    {AT(start_ns), -DAY_NS, DAY_NS, FORECASTS},
    {AT(duration_ns), 0, DAY_NS, 0},
    {AT(revision), 0, UINT32_MAX, 0},
    {AT(priority), 0, 7, 0},
    {AT(confidence), 0, 100, 0},
};

/* Accepts 5.0 for 5, as data frames with gaps write it. From 2^53 such a number has lost digits. */
static bool whole_value(const json_t *value, int64_t *whole)
{
    double real = json_real_value(value);

    *whole = json_integer_value(value);
    if (!json_is_real(value) || fabs(real) >= TOKENS_MAX_EXACT_DOUBLE || real != floor(real))
        return json_is_integer(value);
    *whole = (int64_t)real;
    return true;
}

static int refuse_number(const struct recording_entry *entry, const struct numeric_field *number,
                         const json_t *value, struct error *error)
{
    char *given = json_dumps(value, JSON_ENCODE_ANY);

    error_set(error, EINVAL, "a %s needs %s as a whole number from %" PRId64 " to %" PRId64,
              verb_names[entry->verb], number->key, number->least, number->most);
    if (given)
        APPEND(error, ", not %.60s", given);
    free(given);
    return -EINVAL;
}

static int read_numbers(const json_t *object, struct recording_entry *entry, struct error *error)
{
    for (const struct numeric_field *each = numbers; each < numbers + ARRAY_SIZE(numbers); each++) {
        const json_t *value = json_object_get(object, each->key);
        int64_t given;

        if ((!value || json_is_null(value)) && !(each->needed_by >> entry->verb & 1))
            continue;
        if (!whole_value(value, &given) || given < each->least || given > each->most)
            return refuse_number(entry, each, value, error);
        memcpy((char *)entry + each->offset, &given, sizeof(given));
    }
    return 0;
}

/* Leaves VERBS as the verb of an event that it does not know. */
static int read_entry(const json_t *object, struct recording_entry *entry, struct error *error)
{
    static const char *const ends[] = {"source", "destination"};
    const char *job = json_get_text(object, "job");

    if (!*json_get_text(object, "event"))
        return error_set(error, EINVAL, "a line must be an object with an event");
    while (entry->verb < VERBS &&
           strcasecmp(json_get_text(object, "event"), verb_names[entry->verb]))
        entry->verb++;
    if (entry->verb == VERBS)
        return 0;
    if (!*job || snprintf(entry->job, sizeof(entry->job), "%s", job) >= FORECAST_JOB_BYTES)
        return error_set(error, EINVAL, "job must be a name of 1 to %d characters",
                         FORECAST_JOB_BYTES - 1);
    if (read_numbers(object, entry, error))
        return -EINVAL;
    if (entry->verb == VERB_WITHDRAW)
        return 0;
    for (size_t end = 0; end < ARRAY_SIZE(ends); end++) {
        if (ip_parse(json_get_text(object, ends[end]), &entry->ends[end], error)) {
            error_prefix(error, "%s", ends[end]);
            return -EINVAL;
        }
    }
    if (!ip_compare(&entry->ends[0], &entry->ends[1]))
        return error_set(error, EINVAL, "%s sends to itself", ip_text(&entry->ends[0]).text);
    return 0;
}

static int read_line(const struct tokens *tokens, struct recording_entry *entry,
                     struct error *error)
{
    json_error_t cause;
    json_t *object = json_loads(tokens->words[0], JSON_REJECT_DUPLICATES, &cause);

    if (!object)
        return tokens_refuse(tokens, error, "the line is not JSON: %s", cause.text);

    int result = read_entry(object, entry, error);
    json_decref(object);
    return result ? tokens_locate(tokens, error) : 0;
}

int recording_read(const char *path, uint64_t priority, struct recording_entry **entries,
                   size_t *count, struct error *error)
{
    struct tokens tokens;
    bool has_transfer = false;
    int result = tokens_open(&tokens, path, error);

    tokens.form = TOKENS_WHOLE_LINES;
    while (!result && (result = tokens_next(&tokens, error)) > 0) {
        struct recording_entry entry = {
            .line = tokens.line, .priority = (int64_t)priority, .confidence = 100};

        result = read_line(&tokens, &entry, error);
        if (result || entry.verb == VERBS)
            continue;
        if (array_make_room(entries, *count, sizeof(entry)))
            (*entries)[(*count)++] = entry;
        else
            result = error_no_memory(error);
        has_transfer |= entry.verb == VERB_TRANSFER;
    }
    if (!result && !has_transfer)
        result = tokens_refuse(&tokens, error, "the recording has no transfer");
    tokens_close(&tokens);
    return result;
}
