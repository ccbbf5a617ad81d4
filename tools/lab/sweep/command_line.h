/* A sweep's runs as shell commands, for another program to start. `words` follow `rocesw-lab run`.
 */
#pragma once

#include <stdio.h>

#include "lib/error.h"

/* Refuses words that cannot stand on one line. */
int command_line_check(const char *const *words, size_t count, struct error *error);

/* Writes one line that `sh` reads back as those words, after this program's name and `run`. */
void command_line_print(FILE *out, const char *const *words, size_t count);

/*
 * Checks that `folder` holds the results of a run with these words. -ECANCELED if it does, but that
 * run stopped or was interrupted.
 */
int command_line_check_run(const char *folder, const char *const *words, size_t count,
                           struct error *error);
