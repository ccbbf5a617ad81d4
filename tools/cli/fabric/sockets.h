/* Finds the sockets that a command is for. */
#pragma once

#include <glob.h>

#include "tools/cli/options.h"

/*
 * Replaces each folder among the options' sockets by those in it, and sets `is_fabric`. The paths
 * then point into `found`, which starts zeroed, and which the caller frees with globfree.
 */
int sockets_expand(struct client_options *options, glob_t *found, struct error *error);

/* The one socket that the options select, which may point into `found` likewise. */
int sockets_choose_one(const struct client_options *options, glob_t *found, const char **path,
                       struct error *error);
