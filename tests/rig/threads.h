/*
 * Two switches back to back, each worker on a thread of its own, and the caller as control.
 *
 * The clock is virtual, and no thread may get far ahead of the slowest, so a loaded machine changes
 * the interleaving and no result. Threads meet only through relaxed atomics and the cables, which
 * leaves ThreadSanitizer no ordering but the switch's own.
 *
 * Hosts 0 and 1 are on ports p0 and p1 of the first switch, and 2 and 3 on p2 and p3 of the second.
 * Ports up0 and up1 join them. Every host sends to every other without end, and obeys PFC.
 */
#pragma once

#include "tests/unit/unit.h"

#include "dataplane/stats/stats.h"

#define THREADED_SWITCHES 2
#define THREADED_PORTS 4

/* Of hosts' frames. */
struct threaded_counts {
    uint64_t sent, delivered, marked;
    uint64_t out_of_order, changed;
    uint64_t pauses;
};

extern struct sw *threaded[THREADED_SWITCHES];

/* Makes the switches with these settings, as in a file, and starts their workers. */
void threads_start(const char *settings);

/* Lets the workers go on by about this much, and returns control's time. */
tick_t threads_advance(tick_t duration);

/* Silences the hosts, waits until no frame of theirs is left, and ends the threads. */
struct threaded_counts threads_drain(void);
int threads_teardown(void **state);
