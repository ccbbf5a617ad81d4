/*
 * Looks at intervals for queues that are paused and have sent nothing since the last look, and
 * finds what they wait for. Three causes are the run's own: a host that keeps pausing, a port that
 * was set below its wire's speed and is busy, and a cycle of such queues that a frame closed by
 * going round a failed link. A queue is an end and a priority.
 */
#pragma once

#include "tests/rig/fabric.h"

#define STUCK_LOOK_INTERVAL (10 * MS)

void stuck_queues_open(void);
void stuck_queues_close(void);

/* Whether a look since `since` found a switch's queue waiting for one of those. */
bool stuck_with_cause(uint32_t end, unsigned priority, tick_t since);

/* Whether the last look found such a cycle. */
bool stuck_in_deadlock(void);

/* Whether the last look found a frame of the flow, or one of its hosts, waiting for that cycle. */
bool flow_is_deadlocked(const struct flow_result *flow, unsigned priority);
