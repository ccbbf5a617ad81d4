#include "dataplane/l3/neigh_drain.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/pipeline/pipeline.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qp/qp_track.h"

static void release_first(struct worker *worker, struct neigh_queue *queue, bool routable)
{
    struct rte_mbuf *frame = neigh_queue_pop(worker->neigh_queues, queue);

    if (routable) {
        qp_track_again(worker, frame); /* its QP may have aged out */
        pipeline_resume(worker, frame, RX_FROM_NEIGH_QUEUE, NULL);
        return;
    }
    buffer_release_frame(worker, frame);
    punt_error(worker, frame, DROP_NO_NEIGHBOR);
    worker->progress++;
}

/* Returns when the queue is next due, or TICK_NEVER if it can be freed. */
static tick_t serve_queue(struct worker *worker, struct neigh_queue *queue, unsigned *budget)
{
    struct path awaited;
    bool routable = !route_must_wait(worker->tables, &queue->destination, &awaited);
    tick_t now = worker->now;

    if (!routable && !queue->failed && now >= queue->until) {
        queue->failed = true;
        queue->until = now + NEIGH_FAILED_FOR;
    }
    if (!routable && !queue->failed) {
        if (queue->head)
            neigh_queue_solicit(worker, meta_of(queue->head)->ingress, &queue->destination, queue);
        return min_u64(queue->until, now + NEIGH_SOLICIT_INTERVAL);
    }
    if (routable)
        queue->failed = false;
    for (; queue->head; --*budget) {
        if (!*budget)
            return now;
        if (worker->handoffs && !handoff_room(worker))
            return now + HANDOFF_RETRY;
        release_first(worker, queue, routable);
    }
    return routable || now >= queue->until ? TICK_NEVER : queue->until;
}

void neigh_queues_drain(struct worker *worker)
{
    struct neigh_queues *neigh_queues = worker->neigh_queues;
    unsigned budget = RELEASES_PER_POLL;

    neigh_queues->due = TICK_NEVER;
    for (size_t bucket = 0; bucket < ARRAY_SIZE(neigh_queues->buckets); bucket++) {
        for (struct neigh_queue **link = &neigh_queues->buckets[bucket], *queue; (queue = *link);) {
            tick_t due = serve_queue(worker, queue, &budget);

            neigh_queues->due = min_u64(neigh_queues->due, due);
            if (due != TICK_NEVER) {
                link = &queue->next;
                continue;
            }
            assert(!queue->head && !queue->lossy_frames && neigh_queues->count);
            *link = queue->next;
            queue->next = neigh_queues->free;
            neigh_queues->free = queue;
            neigh_queues->count--;
        }
    }
}
