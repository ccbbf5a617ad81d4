/* The one way by which an operator's change reaches a running switch. For the control thread. */
#pragma once

#include <jansson.h>

#include "control/loop/loop.h"

#define MAX_LISTED_CHANGES 10000

/* Starts zeroed. Its owner frees `rows`. */
struct config_changes {
    json_t *rows; /* the first of them, each with section, key, old and new */
    size_t count;
};

/*
 * Puts `next`, which needs no restart, in force whole or not at all, and owns it either way.
 * `warnings` hears only of what this change brings. `by` is the command. `changes` may be null.
 */
int apply_config(struct control_loop *loop, struct config *next, const char *by, tick_t now,
                 struct config_changes *changes, const struct notifier *warnings,
                 struct error *error);
