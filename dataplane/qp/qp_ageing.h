/* Removes silent QPs, once their frames cannot be overtaken. For the table's own worker. */
#pragma once

#include "dataplane/state.h"

#define SWEEPS_PER_AGEING 4

/* Checks a few entries, and sets `sweep_at` to when the next are due. */
void qp_ageing_sweep(struct worker *worker);
