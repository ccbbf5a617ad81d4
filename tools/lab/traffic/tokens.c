#include "tools/lab/traffic/tokens.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/units.h"
#include "tools/lab/traffic/array.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define MAX_NUMBER_BYTES 100

int tokens_open(struct tokens *tokens, const char *path, struct error *error)
{
    *tokens = (struct tokens){.path = path, .line = 1};
    return text_read(path, (struct text_limits){TOKENS_MAX_FILE_BYTES, TOKENS_MAX_LINE_BYTES},
                     &tokens->text, error);
}

void tokens_close(struct tokens *tokens)
{
    free(tokens->text.bytes);
    free(tokens->words);
    *tokens = (struct tokens){0};
}

int tokens_locate(const struct tokens *tokens, struct error *error)
{
    error_prefix(error, "%s:%" PRIu32, tokens->path, tokens->line);
    return -EINVAL;
}

int tokens_refuse(const struct tokens *tokens, struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    va_end(arguments);
    return tokens_locate(tokens, error);
}

void tokens_warn(const struct tokens *tokens, const char *format, ...)
{
    struct error cause;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause.text, sizeof(cause.text), format, arguments);
    va_end(arguments);
    notify(&tokens->warnings, "warning: %s:%" PRIu32 ": %s", tokens->path, tokens->line,
           cause.text);
}

void tokens_warn_surplus(const struct tokens *tokens, uint64_t count, const char *what)
{
    tokens_warn(tokens, "the file announces %" PRIu64 " %s, so the lines from here on are ignored",
                count, what);
}

size_t word_index(const char *word, const char *const *names, size_t count)
{
    size_t index = 0;

    while (index < count && strcasecmp(word, names[index]))
        index++;
    return index;
}

static int add_word(struct tokens *tokens, char *word, struct error *error)
{
    if (tokens->count == tokens->capacity) {
        if (!array_make_room(&tokens->words, tokens->capacity, sizeof(word)))
            return error_no_memory(error);
        tokens->capacity++;
    }
    tokens->words[tokens->count++] = word;
    return 0;
}

static void cut_comment(char *line)
{
    char *at = line;

    while (*at && *at != '#' && !(at[0] == '/' && at[1] == '/') &&
           !(*at == ';' && (at == line || isblank((unsigned char)at[-1]))))
        at++;
    *at = '\0';
}

/* A row whose first cell is empty, or an error such as #N/A or #REF!, is no comment. */
static bool lacks_first_cell(const char *line)
{
    const char *rest = line + (*line == '#' ? strcspn(line, BLANKS ",;") : 0);

    if (*line == '#' && strncmp(line, "#N/A", strlen("#N/A")) != 0 && !strchr("!?", rest[-1]))
        return false;
    return (*rest == ';' || *rest == ',') && rest[1] && !rest[1 + strspn(rest + 1, DIGITS ".,")];
}

/* A comma separates only if no blank does, since 1000 0,5 has a decimal comma. */
static const char *csv_separators(const char *line)
{
    if (strchr(line, ';'))
        return BLANKS "\";";
    for (const char *at = text_skip_blanks(line); *(at += strcspn(at, BLANKS));) {
        const char *next = text_skip_blanks(at);

        if (*next && *next != ',' && at[-1] != ',')
            return BLANKS "\"";
        at = next;
    }
    return BLANKS "\",";
}

static int split_line(struct tokens *tokens, char *line, struct error *error)
{
    char *rest = NULL;
    int result = 0;

    if (tokens->form == TOKENS_WHOLE_LINES)
        return line[strspn(line, BLANKS)] ? add_word(tokens, line, error) : 0;
    if (tokens->form == TOKENS_BLANKS || !lacks_first_cell(line))
        cut_comment(line);

    const char *separators = tokens->form == TOKENS_BLANKS ? BLANKS : csv_separators(line);
    for (char *word = strtok_r(line, separators, &rest); word && !result;
         word = strtok_r(NULL, separators, &rest))
        result = add_word(tokens, word, error);
    return result;
}

static int check_line(const char *line, size_t length, struct error *error)
{
    if (length > TOKENS_MAX_LINE_BYTES)
        return text_refuse_line(TOKENS_MAX_LINE_BYTES, error);
    return text_check_printable(line, length, error);
}

int tokens_next(struct tokens *tokens, struct error *error)
{
    tokens->count = 0;
    while (!tokens->count && tokens->offset < tokens->text.length) {
        char *line = tokens->text.bytes + tokens->offset;
        size_t left = tokens->text.length - tokens->offset;
        const char *end = memchr(line, '\n', left);
        size_t length = end ? (size_t)(end - line) : left;

        line[length] = '\0';
        tokens->offset += length + 1;
        tokens->lines_read++;
        if (check_line(line, length, error)) {
            tokens->line = tokens->lines_read;
            return tokens_locate(tokens, error);
        }
        if (split_line(tokens, line, error))
            return -ENOMEM;
    }
    if (tokens->count)
        tokens->line = tokens->lines_read;
    return tokens->count > 0;
}

int tokens_need(struct tokens *tokens, const char *what, struct error *error)
{
    int result = tokens_next(tokens, error);

    if (!result)
        return tokens_refuse(tokens, error, "the file ends before %s", what);
    return result < 0 ? result : 0;
}

void tokens_attach_units(struct tokens *tokens)
{
    size_t kept = 0;

    for (size_t i = 0; i < tokens->count; i++) {
        char *word = tokens->words[i];
        char *end = kept ? strchr(tokens->words[kept - 1], '\0') : NULL;

        if (end && isdigit((unsigned char)end[-1]) && isalpha((unsigned char)*word))
            memmove(end, word, strlen(word) + 1);
        else
            tokens->words[kept++] = word;
    }
    tokens->count = kept;
}

int tokens_skip_notes(struct tokens *tokens, struct error *error)
{
    int result;

    do
        result = tokens_next(tokens, error);
    while (result > 0 && !isdigit((unsigned char)tokens->words[0][0]));
    return result;
}

int tokens_check_size(const struct tokens *tokens, const char *size, struct error *error)
{
    int whole = (int)strspn(size, DIGITS);
    const char *rest = size + whole + 1;

    if (!whole || whole > 3 || *size == '0' || size[whole] != '.' || strspn(rest, DIGITS) != 3 ||
        rest[3])
        return 0;
    return tokens_refuse(tokens, error, "the size '%s' is ambiguous: write %.*s%s or %.*s", size,
                         whole, size, rest, whole, size);
}

int tokens_expect(const struct tokens *tokens, size_t count, const char *form, struct error *error)
{
    if (tokens->count == count)
        return 0;

    bool is_csv = tokens->count && strpbrk(tokens->words[0], ",;");
    return tokens_refuse(tokens, error, "expected %s, but the line has %zu word%s%s", form,
                         tokens->count, tokens->count == 1 ? "" : "s",
                         is_csv ? ": put blanks between values, not commas or semicolons" : "");
}

/* Puts the value's name and location before a parser's error. */
static int name_value_in_error(const struct tokens *tokens, const char *what, struct error *error)
{
    const struct error cause = *error;

    return tokens_refuse(tokens, error, "%s %s", what, cause.text);
}

/* Whether the word is a number and no more: the parsers of units.h would take a unit too. */
static bool is_decimal(const char *word)
{
    const char *at = word + (*word == '+' || *word == '-');
    size_t whole = strspn(at, DIGITS);
    size_t fraction = at[whole] == '.' ? strspn(at + whole + 1, DIGITS) : 0;

    if (!whole && !fraction)
        return false;
    at += whole + (at[whole] == '.') + fraction;
    if (*at != 'e' && *at != 'E')
        return !*at;
    at += 1 + (at[1] == '+' || at[1] == '-');
    return *at && !at[strspn(at, DIGITS)];
}

int tokens_real(const struct tokens *tokens, size_t index, const char *what, double *value,
                struct error *error)
{
    const char *word = tokens->words[index];

    if (strlen(word) > MAX_NUMBER_BYTES || !is_decimal(word))
        return tokens_refuse(
            tokens, error, "%s '%.60s' is not a plain number%s", what, word,
            strchr(word, ',') ? ": write it with no comma, and decimals with a point" : "");
    return ratio_parse(word, value, error) ? name_value_in_error(tokens, what, error) : 0;
}

static int read_whole(const struct tokens *tokens, size_t index, const char *what, uint64_t *value,
                      struct error *error)
{
    const char *word = tokens->words[index];
    double real = 0;

    if (!word[strspn(word, DIGITS)])
        return count_parse(word, value, error) ? name_value_in_error(tokens, what, error) : 0;
    if (tokens_real(tokens, index, what, &real, error))
        return -EINVAL;
    if (real >= TOKENS_MAX_EXACT_DOUBLE)
        return tokens_refuse(tokens, error, "%s '%.60s' is too large", what, word);
    if (real != floor(real))
        return tokens_refuse(tokens, error, "%s '%.60s' is not a whole number", what, word);
    *value = (uint64_t)real;
    return 0;
}

int tokens_whole(const struct tokens *tokens, size_t index, const char *what, uint64_t min,
                 uint64_t max, uint64_t *value, struct error *error)
{
    uint64_t whole = 0;

    if (read_whole(tokens, index, what, &whole, error))
        return -EINVAL;
    if (whole < min || whole > max)
        return tokens_refuse(tokens, error,
                             "%s '%.60s' is out of range: it must be %" PRIu64 " to %" PRIu64, what,
                             tokens->words[index], min, max);
    *value = whole;
    return 0;
}

int tokens_seconds(const struct tokens *tokens, size_t index, const char *what, tick_t *ticks,
                   struct error *error)
{
    char text[MAX_NUMBER_BYTES + sizeof("s")];
    double seconds = 0;

    if (tokens_real(tokens, index, what, &seconds, error))
        return -EINVAL;
    snprintf(text, sizeof(text), "%ss", tokens->words[index]);
    if (!time_parse(text, ticks, error))
        return 0;
    if (seconds > 1)
        return tokens_refuse(tokens, error, "%s '%.60s' is too large", what, tokens->words[index]);
    *ticks = 0; /* under half a tick: what a script's rounding left of zero */
    return 0;
}
