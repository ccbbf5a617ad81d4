/* Creates and frees a worker, on the control thread. switch.h has the calls that drive one. */
#pragma once

#include "dataplane/state.h"

/* On failure, still call worker_release. */
bool worker_init(struct worker *worker, struct sw *sw, const struct config *config, unsigned index);

/* Before tables with a port at a new index are published. */
bool worker_prepare_port(struct worker *worker, const struct config *config, unsigned port);
void worker_release(struct worker *worker);
