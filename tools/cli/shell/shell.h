/* The CLI's shell, with line editing and history. */
#pragma once

#include "tools/cli/options.h"

/*
 * Runs the commands on standard input, with editing if that is a terminal. Returns the exit
 * status: 0 on a terminal, and otherwise that of the first command that failed.
 */
int shell_run(const struct client_options *options);
