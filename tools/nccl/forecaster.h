/* The plug-in's own thread: it reads NCCL's events, and sends ranks and forecasts to the switches.
 */
#pragma once

#include <pthread.h>

#include "tools/nccl/events.h"

#define TOLD_RANKS 1024

/* The caller initialises `lock`, and zeroes the rest. */
struct forecaster {
    struct events events;
    _Atomic uint64_t
        told_ranks[TOLD_RANKS]; /* by a hash; cleared now and then, so that they are told again */
    pthread_mutex_t lock;       /* over the rest */
    unsigned users;
    bool has_failed;
    struct forecaster_thread *thread;
};

/* The first call starts the thread. If it cannot, it says why on standard error, and is false. */
bool forecaster_open(struct forecaster *forecaster);

/* One for each call above, whatever that returned. The last withdraws the forecasts, and ends the
 * thread. */
void forecaster_close(struct forecaster *forecaster);
