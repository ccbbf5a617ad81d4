/* Reads the workers' tallies, and closes each transfer once it can be said what came of it. */
#pragma once

#include "dataplane/switch.h"
#include "lib/forecast/timeline.h"

/* Only transfers from or to this switch's own hosts are judged. Returns when to call it next. */
tick_t accuracy_score_transfers(const struct sw *sw, struct timeline *timeline, tick_t now);
