/* A progress bar on standard error. It shows only on a terminal, and only once a run takes long. */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"

struct progress_bar {
    bool enabled, shown;
    double started_s, drawn_s;
    struct {
        char text[42];
    } label; /* for the caller to set: what is being run */
};

void progress_start(struct progress_bar *progress, bool wanted);

/* `share` is from 0 to 1, and `now` is the virtual time or TICK_NEVER. Cheap to call often. */
void progress_show(struct progress_bar *progress, double share, tick_t now);

/* Call before printing anything else. */
void progress_hide(struct progress_bar *progress);
