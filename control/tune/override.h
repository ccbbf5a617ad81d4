/*
 * Watermarks that a switch holds for a while, and then gives up by itself. For the control thread,
 * which hands in the time. Leases that are out together must not cover the same port and priority.
 */
#pragma once

#include <stdio.h>

#include "dataplane/switch.h"
#include "lib/tune/watermarks.h"

/* Changes to a configuration, each the words of one `set`. Starts zeroed. */
struct config_edits {
    char **each;
    size_t count;
    bool failed; /* memory ran out */
};

/* Adds one that sets all the watermarks of a section. */
void config_edits_set(struct config_edits *edits, const char *section,
                      const struct watermarks *marks);

/* Adds one that puts them back as they are written in `config`, or as they are not. */
void config_edits_save(struct config_edits *edits, const struct config *config,
                       const char *section);

/* As config_change_all. */
int config_edits_build(const struct config_edits *edits, const struct config *base,
                       struct config **config, struct error *error);
int config_edits_apply(const struct config_edits *edits, struct sw *sw, struct error *error);
void config_edits_release(struct config_edits *edits);

/* Starts zeroed, and is out while `undo` has anything. */
struct threshold_override {
    struct config_edits undo;
    tick_t until;
};

/*
 * Gives one lossless priority of a port these watermarks until a time, with no less headroom than
 * it needs. Calling it again, for the same port and priority, changes them or the time.
 */
int override_port(struct threshold_override *override, struct sw *sw, unsigned port,
                  unsigned priority, const struct watermarks *marks, tick_t until,
                  struct error *error);

/* Ends it now. After a failure it is still out, and due. */
int override_revoke(struct threshold_override *override, struct sw *sw, struct error *error);

/* Ends it if it is due. Returns when to call again, or TICK_NEVER once it is not out. */
tick_t override_poll(struct threshold_override *override, struct sw *sw, tick_t now);

/* `marks`, with `auto` for headroom that the port would find too little. */
struct watermarks override_safe_watermarks(const struct sw *sw, unsigned port,
                                           const struct watermarks *marks);
