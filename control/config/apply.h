/*
 * The one way by which an operator's change reaches a running switch. A change of settings alone is
 * applied at once. One that needs a new FIB or a device is prepared by the builder, while other
 * commands are served, and is then applied as a whole. For the control thread.
 */
#pragma once

#include <jansson.h>

#include "control/loop/loop.h"
#include "lib/config/patch.h"

#define MAX_LISTED_CHANGES 10000

struct config_changes {
    json_t *rows; /* up to MAX_LISTED_CHANGES, each with section, key, old and new */
    size_t count;
};

struct update_outcome {
    int result; /* on failure nothing has changed */
    struct error error;
    struct config_changes changes;
    json_t *warnings; /* only those that this change introduces */
};

struct config_update;

/*
 * Each starts an update, and takes ownership of its second argument. Null if memory ran out. The
 * first is a `set`, and the second a `reload`, which is refused if it needs a restart.
 */
struct config_update *config_update_patch(struct control_loop *loop, struct config_patch *patch,
                                          tick_t now);
struct config_update *config_update_replace(struct control_loop *loop, struct config *loaded,
                                            tick_t now);

/* As config_update_patch, but it ends where the change would be applied. */
struct config_update *config_update_check(struct control_loop *loop, struct config_patch *patch,
                                          tick_t now);

/*
 * Null until the update has been refused, or applied and followed by every job. The loop's `resume`
 * is called when that happens later than the start.
 */
const struct update_outcome *config_update_outcome(const struct config_update *update);

/* Takes an update, which goes on if it has not ended. The loop may have stopped. */
void config_update_release(void *argument);
