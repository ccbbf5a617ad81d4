/* A worker's life, and what it does at the start of each call. */
#pragma once

#include "dataplane/qos/buffer.h"

/* On failure, still call worker_release. */
bool worker_init(struct worker *worker, struct sw *sw, const struct config *config, unsigned index);
void worker_release(struct worker *worker);

void worker_adopt(struct worker *worker, const struct tables *tables);

static inline void worker_begin(struct worker *worker, tick_t now)
{
    const struct tables *newest = __atomic_load_n(&worker->sw->tables, __ATOMIC_ACQUIRE);

    worker->now = now;
    if (UNLIKELY(newest != worker->tables))
        worker_adopt(worker, newest);
    if (worker->handoffs)
        buffer_sync(worker);
}
