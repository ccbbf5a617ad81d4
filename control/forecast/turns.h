/*
 * Has jobs take turns on a leaf's uplinks. Where they want more than those carry, the jobs with the
 * least left to send go first, and the others' hosts yield. A job that has waited also starts its
 * next step later, so jobs whose phases can interleave soon stop meeting. For the control thread.
 */
#pragma once

#include "dataplane/switch.h"
#include "lib/forecast/timeline.h"

/* Starts zeroed. */
struct turns {
    tick_t decided_at;
    tick_t due;
    uint64_t used_mbps;          /* of the uplinks, by the jobs that do not yield */
    uint8_t yielding[MAX_PORTS]; /* the priorities of each port's host that wait for their turn */
};

/* Decides again if that is due, and returns when it next is. */
tick_t turns_decide(struct turns *turns, const struct sw *sw, struct timeline *timeline,
                    tick_t now);
