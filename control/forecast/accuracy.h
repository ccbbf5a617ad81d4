/*
 * Compares counted bytes with each forecast transfer, and scores the transfer when it ends or times
 * out. The planner owns the timeline. For the control thread.
 */
#pragma once

#include "dataplane/switch.h"
#include "lib/forecast/timeline.h"

/* Only transfers from or to this switch's own hosts are scored. Returns when to call it next. */
tick_t accuracy_score_transfers(const struct sw *sw, struct timeline *timeline, tick_t now);
