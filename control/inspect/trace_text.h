/* Describes a trace record as text. It keeps no state, and the caller owns the result. */
#pragma once

#include <jansson.h>

#include "dataplane/inspect/trace.h"

/* A row for each step: `step`, `after_ns` and `text`. Null if memory ran out. */
json_t *trace_text_steps(const struct config *config, const struct trace_record *record);
