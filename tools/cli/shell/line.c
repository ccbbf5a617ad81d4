#include "tools/cli/shell/line.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Consumes one character and returns it, or 0 if it is a quote or an escape at the end. */
static char take(const char **at, char *quote)
{
    char next = *(*at)++;

    if (next == '\\' && *quote != '\'')
        return **at ? *(*at)++ : '\0';
    if (*quote ? next != *quote : next != '"' && next != '\'')
        return next;
    *quote = *quote ? '\0' : next;
    return '\0';
}

struct line_end line_scan(const char *line)
{
    struct line_end end = {0};
    const char *at = line;

    while (*at && (*at != '#' || at != line + end.word)) {
        bool parts = !end.quote && strchr(BLANKS, *at);

        take(&at, &end.quote);
        if (parts)
            end.word = (size_t)(at - line);
    }
    end.comment = (size_t)(at - line);
    return end;
}

/* The line less its comment, and with $HOME for a bare ~/ that begins a word or a value. */
static char *expand(const char *line)
{
    const char *home = getenv("HOME"), *end = line + line_scan(line).comment;
    char *escaped = home && *home ? word_escaped(home, strlen(home)) : strdup("~");
    char *expanded = NULL, quote = 0;
    size_t length;
    FILE *out = escaped ? open_memstream(&expanded, &length) : NULL;
    bool begins = true;

    for (const char *at = line; out && at < end;) {
        const char *from = at;

        take(&at, &quote);
        if (begins && !strncmp(from, "~/", 2))
            fputs(escaped, out);
        else
            fwrite(from, 1, (size_t)(at - from), out);
        begins = !quote && strchr("=" BLANKS, *from);
    }
    free(escaped);
    if (out && !fclose(out))
        return expanded;
    free(expanded);
    return NULL;
}

int line_split(Tokenizer *tokenizer, const char *line, const struct client_options *defaults,
               struct invocation *invocation, struct error *error)
{
    char *command = expand(line);
    const char **words;
    int count;

    invocation->options = *defaults;
    invocation->count = 0;
    tok_reset(tokenizer);

    int result = command ? tok_str(tokenizer, command, &count, &words) : -1;
    free(command);
    if (result)
        return result < 0 ? error_no_memory(error)
                          : error_set(error, EINVAL, "a quote or an escape is left open");
    return invocation_parse(words, (size_t)count, invocation, error);
}

char *word_unquoted(const char *typed)
{
    char *word = calloc(strlen(typed) + 1, 1), quote = 0;

    for (char *to = word; to && *typed;)
        to += (*to = take(&typed, &quote)) != '\0';
    return word;
}

char *word_escaped(const char *word, size_t length)
{
    char *typed = calloc(2 * length + 1, 1);

    for (char *to = typed; to && length; length--) {
        if (isascii(*word) && !isalnum(*word) && !strchr("-_./=:,+@%~", *word))
            *to++ = '\\';
        *to++ = *word++;
    }
    return typed;
}
