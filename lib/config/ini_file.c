/*
 * Reads one file with iniparser, behind a strict check.
 *
 * Left alone, iniparser misreads some lines in silence (a comment after a header, a final
 * backslash, a stray quote), forgets line numbers and the case of sections, and takes time by the
 * square of the number of keys. So each line is checked and loses its comment here first, and
 * iniparser gets the assignments a batch at a time, each key behind its number in the batch.
 */
#include <ctype.h>
#include <errno.h>
#include <iniparser/iniparser.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/config/ini_layer.h"
#include "lib/text.h"

#define BATCH_LINES 64
#define BATCH_SECTION "batch"
/* With the longest key, this stays within iniparser's line of 1022 characters. */
#define MAX_PARSED_VALUE_BYTES 700

struct ini_line {
    uint32_t number;
    const char *section; /* for a header; the rest is for an assignment */
    const char *key;
    const char *value; /* without its quotes */
    char quote;        /* or 0 */
    bool maybe_cut;
};

struct ini_reader {
    struct ini_layer *layer;
    FILE *scratch; /* iniparser 4.1 reads only from a path */
    struct ini_line lines[BATCH_LINES];
    size_t count;
};

static bool only_comment(const char *text)
{
    return strchr(";#", *text_skip_blanks(text)) != NULL;
}

static int check_header(char *text, struct ini_line *line, struct error *error)
{
    char *end = strchr(text, ']');

    if (!end)
        return error_set(error, EINVAL, "'%.60s' has no closing ]", text);
    if (!only_comment(end + 1))
        return error_set(error, EINVAL, "only a comment may follow a section's ], not '%.60s'",
                         text_skip_blanks(end + 1));
    *end = '\0';
    line->section = text + 1;
    return 0;
}

static int check_quoted(char *text, struct ini_line *line, struct error *error)
{
    char *end = strchr(text + 1, *text);

    if (!end)
        return error_set(error, EINVAL, "the value has no closing %c", *text);
    if (!only_comment(end + 1))
        return error_set(error, EINVAL, "only a comment may follow a closing %c, not '%.60s'",
                         *text, text_skip_blanks(end + 1));
    *end = '\0';
    line->quote = *text;
    line->value = text + 1;
    return 0;
}

static int check_plain(char *text, struct ini_line *line, struct error *error)
{
    char *end = text + strcspn(text, ";#");

    line->maybe_cut = end > text && *end && end[1] && !isblank((unsigned char)end[-1]) &&
                      !isblank((unsigned char)end[1]);
    *end = '\0';
    line->value = text_trim(text);
    if (text_check_quote(line->value, error))
        return -EINVAL;
    if (*line->value && line->value[strlen(line->value) - 1] == '\\')
        return error_set(error, EINVAL, "a value cannot go on after \\: write it on one line");
    return 0;
}

/* Leaves `line` with neither section nor key if there is only a comment. */
static int check_line(char *text, size_t length, struct ini_line *line, struct error *error)
{
    if (text_check_printable(text, length, error))
        return -EINVAL;
    if (length > INI_MAX_LINE_BYTES)
        return text_refuse_line(INI_MAX_LINE_BYTES, error);
    text = text_trim(text);
    if (only_comment(text))
        return 0;
    if (*text == '[')
        return check_header(text, line, error);

    char *equals = text + strcspn(text, "=;#");
    if (*equals != '=')
        return error_set(error, EINVAL, "'%.60s' is neither KEY = VALUE nor [SECTION]", text);
    *equals = '\0';
    line->key = text_trim(text);
    if (strlen(line->key) > INI_MAX_NAME_BYTES)
        return error_set(error, EINVAL, "the key is longer than %d bytes", INI_MAX_NAME_BYTES);

    char *value = text_trim(equals + 1);
    return *value == '"' || *value == '\'' ? check_quoted(value, line, error)
                                           : check_plain(value, line, error);
}

/*
 * Some values go around iniparser: long ones, which it cannot hold; those with a backslash, which
 * its versions read differently; and a quoted pair of quotes, which it would empty.
 */
static bool suits_iniparser(const struct ini_line *line)
{
    return strlen(line->value) <= MAX_PARSED_VALUE_BYTES && !strchr(line->value, '\\') &&
           !(line->quote && strpbrk(line->value, "\"'"));
}

static dictionary *parse_batch(const struct ini_reader *reader)
{
    FILE *scratch = reader->scratch;
    char path[32];

    rewind(scratch);
    fputs("[" BATCH_SECTION "]\n", scratch);
    for (size_t i = 0; i < reader->count; i++) {
        const struct ini_line *line = &reader->lines[i];
        const char quote[] = {line->quote, '\0'};

        if (line->key && suits_iniparser(line))
            fprintf(scratch, "%zu/%s = %s%s%s\n", i, line->key, quote, line->value, quote);
        else
            fprintf(scratch, "%zu/%s =\n", i, line->key ? line->key : "");
    }
    if (fflush(scratch) || ftruncate(fileno(scratch), ftell(scratch)))
        return NULL;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(scratch));
    return iniparser_load(path);
}

static int store_line(struct ini_layer *layer, const struct ini_line *line,
                      const dictionary *parsed, const char *parsed_key, struct error *error)
{
    const char *value = iniparser_getstring(parsed, parsed_key, "");

    layer->place.line = line->number;
    int result = line->section ? ini_layer_enter(layer, line->section, error)
                               : ini_layer_set(layer, strchr(parsed_key, '/') + 1,
                                               suits_iniparser(line) ? value : line->value,
                                               line->maybe_cut, error);
    return result == -EINVAL ? ini_locate(layer->ini, layer->place, error) : result;
}

static int store_batch(struct ini_reader *reader, struct error *error)
{
    const char *keys[BATCH_LINES];
    int result = 0;

    if (!reader->count)
        return 0;

    dictionary *parsed = parse_batch(reader);
    if (!parsed || iniparser_getsecnkeys(parsed, BATCH_SECTION) != (int)reader->count ||
        !iniparser_getseckeys(parsed, BATCH_SECTION, keys)) {
        iniparser_freedict(parsed);
        return error_set(error, EIO, "iniparser cannot read its input: is /proc mounted?");
    }
    for (size_t i = 0; i < reader->count && !result; i++)
        result = store_line(reader->layer, &reader->lines[i], parsed, keys[i], error);
    iniparser_freedict(parsed);
    reader->count = 0;
    return result;
}

static int read_lines(struct ini_reader *reader, struct text *text, struct error *error)
{
    char *text_end = text->bytes + text->length;
    uint32_t number = 0;
    int result = 0;

    for (char *at = text->bytes, *end; at < text_end && !result; at = end + 1) {
        struct ini_line line = {.number = ++number};

        end = memchr(at, '\n', (size_t)(text_end - at));
        end = end ? end : text_end;
        *end = '\0';
        if (check_line(at, (size_t)(end - at), &line, error)) {
            /* A fault on an earlier line comes first. */
            result = store_batch(reader, error);
            reader->layer->place.line = number;
            return result ? result : ini_locate(reader->layer->ini, reader->layer->place, error);
        }
        if (line.section || line.key)
            reader->lines[reader->count++] = line;
        if (reader->count == BATCH_LINES)
            result = store_batch(reader, error);
    }
    return result ? result : store_batch(reader, error);
}

static int read_text(struct ini_layer *layer, struct text *text, struct error *error)
{
    int descriptor = memfd_create("ini", MFD_CLOEXEC);
    struct ini_reader reader = {.layer = layer,
                                .scratch = descriptor < 0 ? NULL : fdopen(descriptor, "w")};

    if (!reader.scratch) {
        int code = errno;

        if (descriptor >= 0)
            close(descriptor);
        return error_set(error, code, "cannot make a file in memory: %s", strerror(code));
    }
    int result = read_lines(&reader, text, error);
    fclose(reader.scratch);
    return result;
}

static int fetch_text(const struct ini_source *source, struct text *text, struct error *error)
{
    if (!source->text)
        return text_read(source->name, (struct text_limits){INI_MAX_FILE_BYTES, INI_MAX_LINE_BYTES},
                         text, error);
    *text = (struct text){strdup(source->text), strlen(source->text)};

    int result = text->bytes ? text_normalize(text, error) : error_no_memory(error);
    if (result)
        error_prefix(error, "%s", source->name);
    return result;
}

int ini_read_file(struct ini_layer *layer, const struct ini_source *source, struct error *error)
{
    struct text text;
    int result = fetch_text(source, &text, error);

    if (!result)
        result = read_text(layer, &text, error);
    free(text.bytes);
    return result;
}
