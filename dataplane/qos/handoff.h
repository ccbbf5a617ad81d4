/*
 * Hands charged frames to the worker that owns their egress port. Each ordered pair of workers has
 * a single-producer, single-consumer ring. `worker` is the calling thread's, except in
 * handoff_init, handoff_release and handoff_pending, which are for control.
 */
#pragma once

#include "dataplane/state.h"

/* How long a waiting frame is kept when it is due, but a ring has no room. */
#define HANDOFF_RETRY TICKS_PER_US

/* Makes the rings from `worker` to each of the others. */
bool handoff_init(struct worker *worker);
void handoff_release(struct worker *worker);

/* How many received frames are sure to fit, even if each is flooded. */
unsigned handoff_room(const struct worker *worker);

/* Puts the `frames` of one run on the ring. The receiver sees them after handoff_flush. */
void handoff_stage(struct worker *worker, unsigned receiver, struct rte_mbuf *const *frames,
                   unsigned count);
void handoff_flush(struct worker *worker, unsigned receiver);

/* Whether the ring to worker `to` can take an OAM frame, and still a whole received burst. */
bool handoff_has_spare(const struct worker *worker, unsigned to);

/* Passes a frame of CONTROL_GROUP to another worker, if there is room to spare. */
bool handoff_post(struct worker *worker, unsigned to, struct rte_mbuf *frame);

/* Takes up to BURST frames that `sender` has passed to this worker. */
unsigned handoff_receive(struct worker *worker, unsigned sender, struct rte_mbuf **frames);

/* For control: the data frames that `worker` has sent and that are not yet taken. */
uint64_t handoff_pending(const struct worker *worker);
