/*
 * Reads SECTION KEY=VALUE... from a command. The words are joined first, so it makes no difference
 * where a shell has split them. A value runs up to the next KEY=, or to its closing quote.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/config/ini_layer.h"
#include "lib/text.h"

static int join_words(const struct ini_source *source, struct text *text, struct error *error)
{
    size_t size = 1;

    for (size_t i = 0; i < source->word_count; i++)
        size += strlen(source->words[i]) + 1;
    *text = (struct text){calloc(size, 1), size - 1};
    if (!text->bytes)
        return error_no_memory(error);

    char *at = text->bytes;
    for (size_t i = 0; i < source->word_count; i++)
        at = stpcpy(stpcpy(at, source->words[i]), " ");

    int result = text_normalize(text, error);
    return result ? result : text_check_printable(text->bytes, text->length, error);
}

/* An option such as --log-level=8, or a device such as net_pcap0,iface=x, is part of a value. */
static bool starts_assignment(const char *word)
{
    const char *end = word;

    while (isalnum((unsigned char)*end) || (*end && strchr("_.:/-%", *end)))
        end++;
    return end > word && *word != '-' && *text_skip_blanks(end) == '=';
}

/* Ends the value that starts at `*at`, and moves `*at` to the next key or the end. */
static int cut_value(char **at, const char **value, struct error *error)
{
    char *start = *at + strspn(*at, " \t");
    char *end = *at;

    if (*start == '"' || *start == '\'') {
        end = strchr(start + 1, *start);
        if (!end)
            return error_set(error, EINVAL, "the value has no closing %c", *start);
        *value = start + 1;
    } else if (text_check_quote(start, error)) {
        return -EINVAL;
    } else {
        while (*end && !(isblank((unsigned char)*end) && starts_assignment(end + 1)))
            end++;
        *value = NULL;
    }

    char *rest = *end ? end + 1 : end;
    *end = '\0';
    if (!*value)
        *value = text_trim(*at);
    *at = rest + strspn(rest, " \t");
    return 0;
}

static int read_assignments(struct ini_layer *layer, char *at, struct error *error)
{
    int result = 0;

    while (*at && !result) {
        const char *key = at;
        const char *value = "";
        char *equals = strchr(at, '=');

        if (!equals)
            return error_set(error, EINVAL, "'%.60s' is not KEY=VALUE", text_trim(at));
        *equals = '\0';
        at = equals + 1;
        layer->place.line++;
        result = cut_value(&at, &value, error);
        if (!result)
            result = ini_layer_set(layer, key, value, false, error);
    }
    return result;
}

static int read_command(struct ini_layer *layer, char *text, struct error *error)
{
    char *key = strchr(text, '=');

    while (key && key > text && isblank((unsigned char)key[-1]))
        key--;
    while (key && key > text && !isblank((unsigned char)key[-1]))
        key--;
    if (!key || key == text)
        return error_set(error, EINVAL,
                         "'%.60s' is not SECTION KEY=VALUE..., such as priority 3 ecn_min=50KB",
                         text);
    key[-1] = '\0';

    int result = ini_layer_enter(layer, text, error);
    return result ? result : read_assignments(layer, key, error);
}

int ini_read_words(struct ini_layer *layer, const struct ini_source *source, struct error *error)
{
    struct text text;
    int result = join_words(source, &text, error);

    if (!result)
        result = read_command(layer, text_trim(text.bytes), error);
    free(text.bytes);
    return result;
}
