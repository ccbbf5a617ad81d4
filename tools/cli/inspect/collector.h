/* Starts a capture, trace or recording, and polls `collect` for its results (docs/capture.md). */
#pragma once

#include "lib/api/inspect.h"
#include "tools/cli/options.h"

struct collector {
    const char *noun; /* "capture", for example; used in errors */
    const struct invocation *invocation;
    const struct filter_keys *filter; /* or null; its text is compiled here */
    /* Takes each reply, which in a fabric names its "switch". -EPIPE ends the collection quietly.
     */
    int (*take)(void *context, const json_t *reply, struct error *error);
    /* Null, or called once the switch has begun, with signals not yet caught. */
    int (*open)(void *context, struct error *error);
    void *context;
    int output; /* the collection ends when this descriptor's reader closes it; or -1 */
};

/*
 * Sends the command, and collects until the switch is done. The first signal asks the switch to
 * stop, and the rest of its data is still collected. A second signal abandons that data.
 */
int collector_run(const struct collector *collector, struct error *error);
