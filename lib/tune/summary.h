/* A tuner's result as JSON. Users store it: add keys, and change none. It keeps no state. */
#pragma once

#include "lib/tune/study.h"

#define TUNE_FORMAT 1

/* These are null if memory ran out. `in_full` adds the history, the model's figures and SONiC's. */
json_t *study_status_to_json(const struct study_status *status, bool in_full);
json_t *metrics_to_json(const struct tune_metrics *measure, double score);

/* Says why the start is kept, although `challenger` had the best score. */
void explain_start(const struct score_interval *challenger, struct error *reason);
