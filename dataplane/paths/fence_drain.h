/* Takes frames out of open fences, and back into the pipeline. For the fences' own worker. */
#pragma once

#include "dataplane/state.h"

/* Serves closed fences, drains open ones, and sets `fences_at`. */
void fences_serve(struct worker *worker);
