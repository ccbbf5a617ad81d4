/*
 * Reads one file. A strict check numbers the lines, cuts their comments and refuses malformed ones.
 * iniparser then splits each assignment, trims it, removes its quotes and lower-cases its key.
 *
 * The check is needed because iniparser misreads some lines silently: a comment after a header, a
 * final backslash, a stray quote. It also keeps no line numbers, lower-cases section names, and
 * takes time quadratic in the number of keys. So headers go around it, and it gets the assignments
 * in small batches, each prefixed with its position in the batch.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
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
/* With its prefix, this stays within iniparser's line of 1022 characters. */
#define MAX_ASSIGNMENT_BYTES 1000

struct ini_line {
    uint32_t number;
    const char *section; /* of a header, or null */
    char *assignment;    /* KEY = VALUE as written, without its comment; or null */
    int key_bytes;
    char *value; /* where it starts in `assignment`, at its quote if it has one */
    bool maybe_cut;
};

struct ini_reader {
    struct ini_layer *layer;
    FILE *scratch; /* holds a batch, since iniparser 4.1 reads only from a path */
    char scratch_path[32];
    struct ini_line lines[BATCH_LINES];
    size_t count;
};

static bool is_quote(char letter)
{
    return letter == '"' || letter == '\'';
}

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

static int check_quoted(char *value, struct error *error)
{
    char *end = strchr(value + 1, *value);

    if (!end)
        return error_set(error, EINVAL, "the value has no closing %c", *value);
    if (!only_comment(end + 1))
        return error_set(error, EINVAL, "only a comment may follow a closing %c, not '%.60s'",
                         *value, text_skip_blanks(end + 1));
    end[1] = '\0';
    return 0;
}

static int check_unquoted(char *value, bool *maybe_cut, struct error *error)
{
    char *end = value + strcspn(value, ";#");

    *maybe_cut = end > value && *end && end[1] && !isblank((unsigned char)end[-1]) &&
                 !isblank((unsigned char)end[1]);
    *end = '\0';
    if (text_check_quote(text_trim(value), error))
        return -EINVAL;
    if (*value && value[strlen(value) - 1] == '\\')
        return error_set(error, EINVAL, "a value cannot go on after \\: write it on one line");
    return 0;
}

/* Leaves `line` with neither section nor assignment if there is only a comment. */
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
    line->assignment = text;
    line->key_bytes = (int)(equals - text);
    while (line->key_bytes && isblank((unsigned char)text[line->key_bytes - 1]))
        line->key_bytes--;
    if (line->key_bytes > INI_MAX_NAME_BYTES)
        return error_set(error, EINVAL, "the key is longer than %d bytes", INI_MAX_NAME_BYTES);
    line->value = (char *)text_skip_blanks(equals + 1);
    return is_quote(*line->value) ? check_quoted(line->value, error)
                                  : check_unquoted(line->value, &line->maybe_cut, error);
}

/*
 * iniparser cannot hold a long line, its versions read a backslash differently, and it empties a
 * quoted pair of quotes. Of such a line it gets only the key.
 */
static bool suits_iniparser(const struct ini_line *line)
{
    const char *value = line->value;

    return strlen(line->assignment) <= MAX_ASSIGNMENT_BYTES && !strchr(value, '\\') &&
           !(is_quote(*value) && strpbrk(value + 1, "\"'")[1]);
}

static const char *unquote(char *value)
{
    if (!is_quote(*value))
        return value;
    value[strlen(value) - 1] = '\0';
    return value + 1;
}

static dictionary *parse_batch(const struct ini_reader *reader)
{
    FILE *scratch = reader->scratch;

    rewind(scratch);
    fputs("[" BATCH_SECTION "]\n", scratch);
    for (size_t i = 0; i < reader->count; i++) {
        const struct ini_line *line = &reader->lines[i];

        if (line->section)
            fprintf(scratch, "%zu/=\n", i);
        else if (suits_iniparser(line))
            fprintf(scratch, "%zu/%s\n", i, line->assignment);
        else
            fprintf(scratch, "%zu/%.*s=\n", i, line->key_bytes, line->assignment);
    }
    if (fflush(scratch) || ftruncate(fileno(scratch), ftell(scratch)))
        return NULL;
    return iniparser_load(reader->scratch_path);
}

static int store_line(struct ini_layer *layer, const struct ini_line *line,
                      const dictionary *parsed, const char *parsed_key, struct error *error)
{
    struct ini_item item = {line->section, NULL, line->number, line->maybe_cut};

    if (!line->section) {
        item.name = strchr(parsed_key, '/') + 1;
        item.value = suits_iniparser(line) ? iniparser_getstring(parsed, parsed_key, "")
                                           : unquote(line->value);
    }
    return ini_layer_add(layer, &item, error);
}

static int store_batch(struct ini_reader *reader, struct error *error)
{
    const char *keys[BATCH_LINES];
    int result = 0;

    if (!reader->count)
        return 0;

    errno = 0;

    dictionary *parsed = parse_batch(reader);
    if (!parsed && errno)
        return error_set(error, errno, "cannot pass the text to iniparser through %s: %s",
                         reader->scratch_path, strerror(errno));
    if (!parsed || iniparser_getsecnkeys(parsed, BATCH_SECTION) != (int)reader->count ||
        !iniparser_getseckeys(parsed, BATCH_SECTION, keys)) {
        iniparser_freedict(parsed);
        return error_set(error, EIO, "cannot pass the text to iniparser through %s",
                         reader->scratch_path);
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
        if (line.section || line.assignment)
            reader->lines[reader->count++] = line;
        if (reader->count == BATCH_LINES)
            result = store_batch(reader, error);
    }
    return result ? result : store_batch(reader, error);
}

/* Opens a file in memory or, if /proc is not there to give that a path, a temporary file. */
static int open_scratch(struct ini_reader *reader, bool *is_temporary)
{
    int descriptor = memfd_create("ini", MFD_CLOEXEC);

    snprintf(reader->scratch_path, sizeof(reader->scratch_path), "/proc/self/fd/%d", descriptor);
    *is_temporary = descriptor >= 0 && access(reader->scratch_path, F_OK);
    if (!*is_temporary)
        return descriptor;
    close(descriptor);
    snprintf(reader->scratch_path, sizeof(reader->scratch_path), P_tmpdir "/rocesw-XXXXXX");
    return mkostemp(reader->scratch_path, O_CLOEXEC);
}

static int read_text(struct ini_layer *layer, struct text *text, struct error *error)
{
    struct ini_reader reader = {.layer = layer};
    bool is_temporary;
    int descriptor = open_scratch(&reader, &is_temporary);
    int result;

    if (descriptor >= 0 && (reader.scratch = fdopen(descriptor, "w"))) {
        result = read_lines(&reader, text, error);
        fclose(reader.scratch);
    } else {
        int code = errno;

        result = error_set(error, code, "cannot make a file in %s: %s",
                           is_temporary ? P_tmpdir ", which is needed without /proc" : "memory",
                           strerror(code));
        if (descriptor >= 0)
            close(descriptor);
    }
    if (is_temporary && descriptor >= 0)
        unlink(reader.scratch_path);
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
