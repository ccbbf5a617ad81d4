/*
 * The enqueuing stage, which takes charged frames that know their egress port. Frames for another
 * worker's port are handed off. Injected faults attach just before the queue.
 */
#pragma once

#include "dataplane/qos/runs.h"
#include "dataplane/state.h"

void enqueue_runs(struct worker *worker, const struct frame_runs *runs);

/* The same for frames that admission has not just sorted. */
void enqueue_frames(struct worker *worker, struct rte_mbuf *const *frames, unsigned count);
