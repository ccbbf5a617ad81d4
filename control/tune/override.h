/*
 * A timed override of ECN and PFC thresholds, which the switch undoes when it expires. The caller
 * owns the state. Only the control thread may call, and it passes in the time.
 */
#pragma once

#include <stdio.h>

#include "dataplane/switch.h"
#include "lib/config/patch.h"
#include "lib/tune/watermarks.h"

/* Edits of the watermarks, each of one section. Starts zeroed. */
struct config_edits {
    struct config_patch patch; /* a layer for each edit */
    char **each;               /* "SECTION KEY=VALUE..." for the event log and the fragment */
    size_t count;
    bool failed; /* memory ran out */
};

/* Adds an edit that sets all the watermarks of a section. */
void config_edits_set(struct config_edits *edits, const char *section,
                      const struct watermarks *marks);

/* Adds an edit that restores a section's watermarks to those of `config`, unset keys included. */
void config_edits_save(struct config_edits *edits, const struct config *config,
                       const char *section);

/* As config_change_all. */
int config_edits_build(const struct config_edits *edits, const struct config *base,
                       struct config **config, struct error *error);
int config_edits_apply(const struct config_edits *edits, struct sw *sw, struct error *error);

/* Leaves out the edits of a port that has been removed. */
void config_edits_forget_port(struct config_edits *edits, const char *name);
void config_edits_release(struct config_edits *edits);

/* Starts zeroed, and is active while `undo` holds an edit. */
struct threshold_override {
    struct config_edits undo;
    tick_t until;
};

/* Undoes the override now. After a failure it stays active, and override_poll tries again. */
int override_revoke(struct threshold_override *override, struct sw *sw, struct error *error);

/* Undoes an expired override. Returns when to call again, or TICK_NEVER if none is active. */
tick_t override_poll(struct threshold_override *override, struct sw *sw, tick_t now);

/* `marks`, with `auto` in place of a headroom that is too small for the port. */
struct watermarks override_safe_watermarks(const struct sw *sw, unsigned port,
                                           const struct watermarks *marks);
