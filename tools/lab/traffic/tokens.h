/*
 * Reads other simulators' text files a line at a time, as words with blanks between them.
 *
 * Encodings and line ends are those of text_normalize. Blank lines are skipped, and #, // or a ;
 * at the start of a word begins a comment. Failures are a negative errno with "FILE:LINE: cause" in
 * `error`.
 */
#pragma once

#include "lib/text.h"
#include "lib/tick.h"

#define TOKENS_MAX_FILE_BYTES (1 << 30)
#define TOKENS_MAX_LINE_BYTES (1 << 20)
#define TOKENS_MAX_EXACT_DOUBLE 0x1p53

struct tokens {
    const char *path; /* the caller's */
    enum {
        TOKENS_BLANKS,
        TOKENS_BLANKS_OR_CSV,
        TOKENS_WHOLE_LINES,   /* each line is one word, with no comments */
    } form;                   /* for the caller to set */
    struct notifier warnings; /* likewise */
    uint32_t line; /* counts from 1; at the end of the file, the last line that had words */
    char **words;  /* of that line; each stays valid until tokens_close */
    size_t count;
    /* The rest is private. */
    struct text text;
    size_t offset;
    size_t capacity;
    uint32_t lines_read;
};

/* Call tokens_close whether or not this fails. */
int tokens_open(struct tokens *tokens, const char *path, struct error *error);
void tokens_close(struct tokens *tokens);

/* Moves to the next line that has words. Returns 1, or 0 at the end, or a negative errno. */
int tokens_next(struct tokens *tokens, struct error *error);

/* As tokens_next, but returns 0 for a line, and refuses a file that ends before `what`. */
int tokens_need(struct tokens *tokens, const char *what, struct error *error);

/* Joins each word that begins with a letter to a number before it: 100 Gbps. */
void tokens_attach_units(struct tokens *tokens);

/* As tokens_next, but to a line that begins with a digit: notes may end a file. */
int tokens_skip_notes(struct tokens *tokens, struct error *error);

/* Puts "FILE:LINE: " before the message that is there. Returns -EINVAL. */
int tokens_locate(const struct tokens *tokens, struct error *error);

/* Writes a message, then does as tokens_locate. */
int tokens_refuse(const struct tokens *tokens, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Passes on a warning with the file and the line. */
void tokens_warn(const struct tokens *tokens, const char *format, ...) PRINTF_LIKE(2, 3);

/* Warns that this line, and all after it, is beyond the `count` of `what` that the file announces.
 */
void tokens_warn_surplus(const struct tokens *tokens, uint64_t count, const char *what);

/* The place of `word` among `names`, in any case; `count` if it is none of them. */
size_t word_index(const char *word, const char *const *names, size_t count);

/* Refuses a line that has not `count` words. `form` shows what belongs there: "A B RATE". */
int tokens_expect(const struct tokens *tokens, size_t count, const char *form, struct error *error);

/* Refuses a size such as 64.000, whose point may be a thousands separator. */
int tokens_check_size(const struct tokens *tokens, const char *size, struct error *error);

/*
 * These read word `index` of the line, which must exist, as a decimal number that is not negative:
 * 1000, 1000.0 or 1e3. `what` names it in errors: "the size".
 */

/* A whole number from `min` to `max`. */
int tokens_whole(const struct tokens *tokens, size_t index, const char *what, uint64_t min,
                 uint64_t max, uint64_t *value, struct error *error);

/* Seconds, rounded to the nearest tick without passing through a double. */
int tokens_seconds(const struct tokens *tokens, size_t index, const char *what, tick_t *ticks,
                   struct error *error);

int tokens_real(const struct tokens *tokens, size_t index, const char *what, double *value,
                struct error *error);
