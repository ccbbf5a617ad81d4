/* The one way by which an operator's change reaches a running switch. For the control thread. */
#pragma once

#include "control/daemon.h"

#define MAX_LISTED_CHANGES 10000

/* Starts zeroed. Its owner frees `rows`. */
struct config_changes {
    json_t *rows; /* the first of them, each with section, key, old and new */
    size_t count;
};

/* Adds what it is told to a JSON array. */
struct notifier warnings_into(json_t *array);

/*
 * Puts `next`, which needs no restart, in force whole or not at all, and owns it either way.
 * `warnings` hears only of what this change brings. `by` is the command. `changes` may be null.
 */
int apply_config(struct daemon *daemon, struct config *next, const char *by,
                 struct config_changes *changes, const struct notifier *warnings,
                 struct error *error);
