/* Charged frames on their way to the worker that owns their port, on single-producer rings. */
#pragma once

#include "dataplane/state.h"

/* Makes the rings from `worker` to each of the others. */
bool handoff_init(struct worker *worker);
void handoff_release(struct worker *worker);

/* How many received frames are sure to fit, even if each is flooded. */
unsigned handoff_room(const struct worker *worker);

/* Passes frames to their ports' owners; this worker's own are queued at once. */
void handoff_send(struct worker *worker, struct rte_mbuf **frames, unsigned count);

/* Whether a frame of our own making fits towards a worker, besides the burst that may be read. */
bool handoff_has_spare(const struct worker *worker, unsigned to);

/* Passes a frame of CONTROL_GROUP to another worker, if there is room to spare. */
bool handoff_post(struct worker *worker, unsigned to, struct rte_mbuf *frame);

/* Queues what the others have sent. That never waits, so rings drain even when ports are paused. */
void handoff_drain(struct worker *worker);

/* For control: the data frames that `worker` has sent and that are not yet taken. */
uint64_t handoff_pending(const struct worker *worker);
