/* The one way by which an operator's change reaches a running switch. For the control thread. */
#pragma once

#include <jansson.h>

#include "control/loop/loop.h"

#define MAX_LISTED_CHANGES 10000

/* Starts zeroed. Its owner frees `rows`. */
struct config_changes {
    json_t *rows; /* up to MAX_LISTED_CHANGES, each with section, key, old and new */
    size_t count;
};

/*
 * Applies `next`, which must need no restart, atomically, and takes ownership of it even on
 * failure. `warnings` gets only the warnings that this change introduces. `by` names the command.
 * `changes` may be null.
 */
int apply_config(struct control_loop *loop, struct config *next, const char *by, tick_t now,
                 struct config_changes *changes, const struct notifier *warnings,
                 struct error *error);
