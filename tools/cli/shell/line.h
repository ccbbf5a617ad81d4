/* Splits a command line into words, with quoting as in sh. */
#pragma once

#include <histedit.h>

#include "tools/cli/options.h"

#define BLANKS " \t\r\n"

/* The words last until `tokenizer` splits another line. Options start as `defaults`. */
int line_split(Tokenizer *tokenizer, const char *line, const struct client_options *defaults,
               struct invocation *invocation, struct error *error);

struct line_end {
    size_t word;    /* where its last word begins; at its end if that is a blank */
    size_t comment; /* where a comment begins, or its length */
    char quote;     /* the quote that is left open, or 0 */
};

struct line_end line_scan(const char *line);

/* Each gives a string to free, or null. A quote may be left open. */
char *word_unquoted(const char *typed);
char *word_escaped(const char *word, size_t length);
