/* `rocesw-lab sweep`: a run for each combination of values, and their comparison. */
#pragma once

#include "lib/error.h"

/*
 * Both get the words that would follow `rocesw-lab run` for one combination: the user's own, then
 * --set for each varied key, --seed and --out. Each call is made in a process of its own, with
 * standard output discarded and standard error not a terminal.
 */
struct sweep_hooks {
    /* Loads and checks all that the run would, but neither runs nor makes the folder. */
    int (*check)(const char *const *arguments, size_t count, struct error *error);
    /* Is `rocesw-lab run`: prints its own errors and returns the exit status. */
    int (*run)(const char *const *arguments, size_t count);
};

/* Takes the words after the command's name, prints its own errors and returns the exit status. */
int sweep_command(const char *const *arguments, size_t count, const struct sweep_hooks *hooks);
