/* The report of rocesw-gen as JSON, in bytes, nanoseconds and packets. Null means out of memory. */
#pragma once

#include <jansson.h>

#include "tools/gen/run.h"

json_t *gen_report_run(const struct gen_run *run);

/* The hosts and flows that a config would have. */
json_t *gen_report_config(const struct gen_config *config);

/* The part of a run's report that fits on a terminal. */
json_t *gen_report_brief(json_t *report);
