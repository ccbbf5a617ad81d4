#include "tools/cli/tune/central.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "lib/units.h"
#include "tools/cli/client.h"

#define DEFAULT_TERM (5 * TICKS_PER_S)
#define WORDS_PER_GROUP 8

size_t central_switch_count(const struct client_options *options)
{
    return max_u64(options->socket_count, 1);
}

int central_call(const struct client_options *options, size_t n, const char *const *words,
                 size_t count, const struct notifier *warnings, json_t **body, struct error *error)
{
    struct client_options one = *options;
    json_t *reply;

    if (options->socket_count)
        one.socket = options->sockets[n];

    int result = client_call(&one, words, count, warnings, &reply, error);
    if ((result == -EINVAL || result == -EREMOTEIO) && options->socket_count > 1)
        error_prefix(error, "%s", one.socket);
    *body = json_incref(json_object_get(reply, "tune"));
    json_decref(reply);
    return result;
}

/* Sends `tune lease` to the nth switch. `trial` is null, words separated by one space, or JSON. */
static int lease(struct central_tuner *central, size_t n, const char *verb, tick_t term,
                 const char *trial, json_t **body, struct error *error)
{
    const char *words[6 + TUNE_MAX_GROUPS * WORDS_PER_GROUP];
    char *line, *rest;
    size_t count = 0;
    json_t *unwanted = NULL;

    bool is_json = trial && *trial == '{';
    if (asprintf(&line, "tune lease do=%s owner=%" PRIu64 " for=%s %s", verb, central->owner,
                 time_text(term).text, trial && !is_json ? trial : "") < 0)
        return error_no_memory(error);
    for (char *word = strtok_r(line, " ", &rest); word && count + 1 < ARRAY_SIZE(words);
         word = strtok_r(NULL, " ", &rest))
        words[count++] = word;
    if (is_json)
        words[count++] = trial;

    int result = central_call(central->options, n, words, count, central->warnings,
                              body ? body : &unwanted, error);
    json_decref(unwanted);
    free(line);
    return result;
}

/* Sends `verb` to every claimed switch, even if one fails. Returns the first error. */
static int send_to_all(struct central_tuner *central, const char *verb, struct error *error)
{
    int first = 0;

    for (size_t n = 0; n < central->claimed; n++) {
        struct error later;
        int result = lease(central, n, verb, DEFAULT_TERM, NULL, NULL, first ? &later : error);

        first = first ? first : result;
    }
    return first;
}

static int read_sample(struct central_tuner *central, size_t n, const char *verb, tick_t term,
                       struct tune_sample *sample, struct error *error)
{
    json_t *body = NULL;
    int result = lease(central, n, verb, term, NULL, &body, error);

    if (!result)
        result = sample_from_json(body, sample, error);
    json_decref(body);
    return result;
}

static int sample_all(void *context, tick_t term, struct tune_sample *sample, struct error *error)
{
    struct central_tuner *central = context;
    int result = 0;

    memset(sample, 0, sizeof(*sample));
    for (size_t n = 0; n < central->claimed && !result; n++) {
        result = read_sample(central, n, "sample", term, &central->part, error);
        if (!result)
            result = sample_merge(sample, &central->part, error);
    }
    return result;
}

static int try_all(void *context, tick_t term, const struct tune_sample *names,
                   const struct tune_setting *setting, struct error *error)
{
    struct central_tuner *central = context;
    char *trial = NULL;
    size_t length;
    FILE *out = open_memstream(&trial, &length);

    if (!out)
        return error_no_memory(error);
    FOR_EACH_BIT (i, setting->changed)
        fprintf(out, "%s %s ", names->groups[i].name.text,
                watermarks_words(&setting->groups[i]).text);

    int result = fclose(out) ? error_no_memory(error) : 0;
    for (size_t n = 0; n < central->claimed && !result; n++)
        result = lease(central, n, "try", term, trial, NULL, error);
    free(trial);
    return result;
}

static int keep_all(void *central, struct error *error)
{
    return send_to_all(central, "keep", error);
}

static int revert_all(void *central, struct error *error)
{
    return send_to_all(central, "revert", error);
}

struct tuner_ops central_tuner_ops(struct central_tuner *central)
{
    return (struct tuner_ops){central, sample_all, try_all, keep_all, revert_all};
}

int central_look(struct central_tuner *central, size_t n, struct tune_sample *sample,
                 struct error *error)
{
    return read_sample(central, n, "look", DEFAULT_TERM, sample, error);
}

int central_begin(struct central_tuner *central, struct error *error)
{
    unsigned groups = 0;
    int result = 0;

    /* `begin` discards the state for `tune restore`, so first check that every switch answers. */
    for (size_t n = 0; n < central_switch_count(central->options) && !result; n++) {
        result = central_look(central, n, &central->part, error);
        groups += central->part.count;
    }
    if (!result && !groups)
        result = error_set(error, ENOENT, "no priority is lossless, so there is nothing to tune");
    if (!result && getrandom(&central->owner, sizeof(central->owner), 0) < 0)
        result = error_set(error, EIO, "cannot get a random number: %s", strerror(errno));
    central->owner = central->owner >> 2 | 1;
    while (!result && central->claimed < central_switch_count(central->options)) {
        result = lease(central, central->claimed, "begin", DEFAULT_TERM, NULL, NULL, error);
        central->claimed += !result;
    }
    return result;
}

void central_report(struct central_tuner *central, json_t *status)
{
    json_object_set_new(status, "switch_count", json_integer((json_int_t)central->claimed));

    char *text = json_dumps(status, JSON_COMPACT);
    struct error ignored; /* the first release knows no reports */
    for (size_t n = 0; text && n < central->claimed; n++)
        lease(central, n, "report", DEFAULT_TERM, text, NULL, &ignored);
    free(text);
}

json_t *central_end(struct central_tuner *central)
{
    json_t *all = json_array();

    for (size_t n = 0; n < central->claimed; n++) {
        struct error ignored;
        json_t *body = NULL;

        /* A switch on which tuning was stopped still knows its last good setting. */
        if (lease(central, n, "end", DEFAULT_TERM, NULL, &body, &ignored))
            central_call(central->options, n, (const char *const[]){"tune", "status"}, 2, NULL,
                         &body, &ignored);
        json_array_append_new(all, body);
    }
    central->claimed = 0;
    return all;
}
