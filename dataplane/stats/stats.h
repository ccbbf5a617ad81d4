/*
 * The counters together with the private state behind them, for the dataplane and for tests.
 * Control and the lab include the other headers of this folder, which keep state.h out of sight.
 */
#pragma once

#include "dataplane/state.h"
#include "dataplane/stats/buffer.h"
#include "dataplane/stats/ports.h"
#include "dataplane/stats/queues.h"

/* For a worker: adds its counts of a port to `removed_ports`, before it clears them. */
void worker_keep_totals(struct worker *worker, unsigned port);

/* For a worker: the frames that it has seen come, less those that it has seen go. */
int64_t worker_unaccounted(const struct worker *worker);
