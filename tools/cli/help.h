/* The output of `rocesw help` and --help. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

/* The shell's built-in commands. The array ends with a null `word`. */
extern const struct shell_word {
    const char *word, *usage, *help;
} shell_words[];

/*
 * Prints the commands that begin with `words`; with no words, the options too. A command's keys are
 * printed if it is named in full, or with `all`. Fails with -EINVAL if no command matches.
 */
int help_print(const char *const *words, size_t count, bool all, struct error *error);
