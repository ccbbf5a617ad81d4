/* Tab completion, for the shell and for bash. */
#pragma once

#include "tools/cli/options.h"

/*
 * What the last word of `line` can become: an object that maps each candidate, unquoted, to its
 * help, which may be empty. The caller frees it. Names of ports, sections and keys come from the
 * switch; if it does not answer there are none. Bash's line begins with the program's name.
 */
json_t *complete(const struct client_options *options, const char *line, bool for_bash);

/* False for KEY= and FOLDER/, after which the word goes on. */
bool candidate_is_whole(const char *candidate);

/* Prints what can take the place of `replaced`, the end of `line`. Returns the exit status. */
int complete_for_bash(const struct client_options *options, const char *line, const char *replaced);
