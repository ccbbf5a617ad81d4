/* The client's side of `collect` (docs/capture.md). */
#pragma once

#include "lib/api/inspect.h"
#include "tools/cli/options.h"

struct collector {
    const char *noun; /* for errors */
    const struct invocation *invocation;
    const struct filter_keys *filter; /* or null; its text is compiled here */
    /* Takes each reply. -EPIPE ends the collection quietly. */
    int (*take)(void *context, const json_t *reply, struct error *error);
    /* Null, or called once the switch has begun, with signals not yet caught. */
    int (*open)(void *context, struct error *error);
    void *context;
    int output; /* a descriptor whose reader's leaving ends it; or -1 */
};

/*
 * Sends the command, and collects until the switch is done. A first signal asks it to stop, and
 * what it holds is still collected; a second gives that up.
 */
int collector_run(const struct collector *collector, struct error *error);
