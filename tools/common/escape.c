#include "tools/common/escape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"

json_t *json_text(const char *text)
{
    json_t *value = json_string(text ? text : "");

    if (value || !text)
        return value;

    struct text copy = {strdup(text), strlen(text)};
    struct error unused;
    if (copy.bytes)
        value = json_string(text_normalize(&copy, &unused) ? "?" : copy.bytes);
    free(copy.bytes);
    return value;
}

void html_text(FILE *out, const char *text)
{
    json_t *valid = json_text(text);

    for (const char *at = json_string_value(valid); at && *at; at++) {
        if (strchr("&<>\"'", *at))
            fprintf(out, "&#%d;", *at);
        else if ((unsigned char)*at < ' ' && *at != '\n' && *at != '\t')
            fputs("\xef\xbf\xbd", out); /* XML cannot hold these, even as references */
        else
            fputc(*at, out);
    }
    json_decref(valid);
}

static bool needs_guard(const char *text)
{
    text += strspn(text, "' ");
    return *text && strchr("=+-@\t\r\n", *text);
}

void csv_text(FILE *out, const char *text)
{
    json_t *valid = json_text(text);
    const char *at = valid ? json_string_value(valid) : "";
    /* Some spreadsheets also split at a semicolon or a tab. */
    const char *quote = strpbrk(at, ",;\t\"\r\n") ? "\"" : "";

    fputs(quote, out);
    if (needs_guard(at))
        fputc('\'', out);
    for (; *at; at++) {
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fputs(quote, out);
    json_decref(valid);
}

const char *csv_unguarded(const char *text)
{
    return text + (*text == '\'' && needs_guard(text));
}

static void shell_word(FILE *out, const char *word)
{
    const char *at = word;

    while (isalnum((unsigned char)*at) || (*at && strchr("_-+=/.,:%@", *at)))
        at++;
    if (*word && !*at) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (at = word; *at; at++) {
        if (*at == '\'')
            fputs("'\\''", out);
        else
            fputc(*at, out);
    }
    fputc('\'', out);
}

char *command_text(const json_t *arguments)
{
    char *text = NULL;
    size_t length, index;
    FILE *out = open_memstream(&text, &length);
    json_t *word;

    if (!out)
        return NULL;
    fputs("rocesw-lab run", out);
    json_array_foreach (arguments, index, word) {
        fputc(' ', out);
        shell_word(out, json_is_string(word) ? json_string_value(word) : "");
    }
    fputs(" --out DIR", out);
    fclose(out);
    return text;
}
