/*
 * Times the steps of a job from the bytes that one of its hosts sends to another. A step is the
 * least number of bytes after which the silences recur. The caller owns the timer, on one thread.
 */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"

#define STEP_TIMER_BURSTS 128 /* that are remembered; a step may have 63 */

struct burst_end {
    uint64_t bytes; /* sent by then */
    tick_t began_at, at;
    tick_t silence; /* that followed */
};

/* Starts zeroed. */
struct step_timer {
    struct burst_end latest; /* of the burst under way, or of the last */
    struct burst_end ends[STEP_TIMER_BURSTS];
    uint64_t count;         /* of all ends so far */
    uint64_t step_bytes;    /* 0 until they are known */
    struct burst_end began; /* the end of the latest whole step */
    struct burst_end ended; /* the likeliest end of the next so far, or `began` */
};

/* What a pair of hosts has sent by `now`. */
struct pair_reading {
    uint64_t bytes;
    tick_t last_at, now;
    tick_t min_silence; /* a shorter one does not end a burst */
};

struct timed_step {
    tick_t duration; /* from the end of one burst to the end of another */
    tick_t began_at; /* the first of those; where it ends depends on the queue that it met */
};

/* Call it at least once in each silence. True if the reading completes `*step`. */
bool step_timer_add(struct step_timer *timer, const struct pair_reading *reading,
                    struct timed_step *step);
