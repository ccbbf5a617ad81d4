/*
 * Reads text files in the encodings that editors save, and holds small string helpers, such as the
 * search for a mistyped word. The caller owns all buffers, and any thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

/* Bytes from malloc, with a NUL after them. They may hold NULs too. */
struct text {
    char *bytes;
    size_t length;
};

#define TEXT_PIPE_WAIT_S 2    /* for a program to open a named pipe */
#define TEXT_ENCODING_BYTES 4 /* at the start, which tell the encoding */

/*
 * Reads a file or a pipe, unless it is binary or the pipe is empty. Errors start with the path. The
 * caller frees `bytes` either way.
 */
int text_load(const char *path, size_t max_bytes, struct text *text, struct error *error);

struct text_limits {
    size_t file_bytes;
    size_t line_bytes; /* reading stops at a line that is far longer */
};

/* Loads and normalizes. The text then holds no NUL. */
int text_read(const char *path, struct text_limits limits, struct text *text, struct error *error);

/*
 * Turns UTF-8, UTF-16, Windows-1252 or Latin-1 into UTF-8. Every line end becomes \n, unusual
 * spaces become plain ones, and invisible marks go.
 */
int text_normalize(struct text *text, struct error *error);

/* The text's encoding as iconv names it, or null if it is not UTF-16. */
const char *text_utf16_kind(const struct text *text);

/* Says that a line is too long. Returns -EINVAL. */
int text_refuse_line(size_t max_bytes, struct error *error);

/* Refuses control characters other than the tab. */
int text_check_printable(const char *text, size_t length, struct error *error);

bool text_is_curly_quote(const char *at);

/* Refuses a word or a value that begins with a word processor's quote. */
int text_check_quote(const char *value, struct error *error);

/* The length of a range's hyphen, or of the en dash that a word processor makes of it; else 0. */
size_t text_dash_bytes(const char *at);

const char *text_skip_blanks(const char *text);

/* Cuts the blanks off both ends, in place. */
char *text_trim(char *text);

/* Folds `text` into `hash`, whatever its case. Default MAC addresses depend on the result. */
uint64_t text_hash(uint64_t hash, const char *text);

/* Adds to the string in `buffer`, as far as `size` allows. */
void text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same, given a pointer to a struct that holds the array `text`. */
#define APPEND(to, ...) text_append((to)->text, sizeof((to)->text), __VA_ARGS__)

/* Finds what a mistyped word was meant to be: set `word`, then offer each candidate. */
struct nearest_word {
    const char *word;
    const char *found; /* null while no candidate is near */
    size_t distance;
};

void nearest_offer(struct nearest_word *nearest, const char *candidate);

/* Adds "; did you mean 'X'?" to the message if there is a near word, and says whether there is. */
bool nearest_suggest(const struct nearest_word *nearest, struct error *error);
