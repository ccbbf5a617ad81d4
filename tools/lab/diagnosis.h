/*
 * Detects that a run has stalled, and explains why. The run owns the detector, on its one thread.
 */
#pragma once

#include "tools/lab/flows.h"

struct stall_detector {
    struct flows *flows;
    struct timer timer;
    tick_t patience; /* or SETTING_AUTO */
    tick_t last_event_at;
    uint64_t progress_count;
    tick_t last_progress_at;
    bool gave_up;
};

/*
 * Halts the network once nothing has been delivered for `patience`, and no flow or event is
 * pending.
 */
void stall_detector_start(struct stall_detector *detector, struct flows *flows, tick_t patience,
                          tick_t last_event_at);

/* For a run that has stopped. `text`, of several lines, comes from malloc and may be null. */
enum outcome diagnose_outcome(const struct stall_detector *detector, char **text);
