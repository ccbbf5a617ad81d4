/* Egress queues. Only a port's owner touches them. Every frame in one has been charged. */
#pragma once

#include "dataplane/qos/runs.h"
#include "dataplane/state.h"

/* Lossy frames meet their queue's limit, and WRED. */
void queue_add_run(struct worker *worker, const struct frame_run *run);
void queue_add_frame(struct worker *worker, struct rte_mbuf *frame);

/* Drops a charged frame at its egress port. */
void queue_drop(struct worker *worker, struct rte_mbuf *frame, enum drop_reason reason);

/* Drops a batch of the frames that a dead link or the watchdog discards. False if more remain. */
bool queue_discard(struct worker *worker, unsigned port);

/* Updates a queue's mean and histogram. Call it before `bytes` changes. */
static inline void queue_integrate(struct port *port, unsigned priority, tick_t now)
{
    struct queue *queue = &port->queues[priority];

    if (queue->bytes && now != queue->changed_at) {
        double total = queue->byte_ticks +
                       (double)(int64_t)queue->bytes * (double)(int64_t)(now - queue->changed_at);

        __atomic_store(&queue->byte_ticks, &total, __ATOMIC_RELAXED);
        STAT_ADD(port->histograms[priority][queue_bucket(queue->bytes)], now - queue->changed_at);
    }
    WRITE_ONCE(queue->changed_at, now);
}

/* Takes off a queue the first of the frames that fifo_front has given. */
static inline void queue_remove(struct port *port, unsigned priority, charge_t charge,
                                uint64_t bytes, tick_t now)
{
    struct queue *queue = &port->queues[priority];

    DEBUG_ASSERT(bytes <= queue->bytes && charge_part(charge, CELLS) <= queue->cells);
    queue_integrate(port, priority, now);
    fifo_remove(&queue->fifo, charge_part(charge, DESCRIPTORS));
    queue->cells -= charge_part(charge, CELLS);
    WRITE_ONCE(queue->bytes, queue->bytes - bytes);
    STAT_ADD(queue->departures, charge_part(charge, DESCRIPTORS));
    WRITE_ONCE(queue->frames, queue->frames - charge_part(charge, DESCRIPTORS));
    if (!queue->frames)
        port->backlog &= (uint8_t)~(1U << priority);
}
