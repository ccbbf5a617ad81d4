#include "dataplane/l3/neigh_queue.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/qos/buffer.h"

/* Lossy frames get half of the queues, so that a subnet scan cannot take them all. */
#define LOSSY_DESTINATIONS (NEIGH_QUEUE_DESTINATIONS / 2)

static struct neigh_queue **bucket_of(struct neigh_queues *neigh_queues,
                                      const struct ip_address *destination)
{
    uint64_t hash = mix64(load64(destination->bytes) + mix64(load64(destination->bytes + 8)));

    return &neigh_queues->buckets[hash % ARRAY_SIZE(neigh_queues->buckets)];
}

static struct neigh_queue *find(struct neigh_queues *neigh_queues,
                                const struct ip_address *destination)
{
    struct neigh_queue *queue = *bucket_of(neigh_queues, destination);

    while (queue && ip_compare(&queue->destination, destination))
        queue = queue->next;
    return queue;
}

bool neigh_queue_has_frames(struct neigh_queues *neigh_queues, const struct ip_address *destination)
{
    const struct neigh_queue *queue = find(neigh_queues, destination);

    return queue && queue->head;
}

static struct neigh_queue *open_queue(struct worker *worker, const struct ip_address *destination)
{
    struct neigh_queues *neigh_queues = worker->neigh_queues;
    struct neigh_queue **bucket = bucket_of(neigh_queues, destination);
    struct neigh_queue *queue =
        neigh_queues->free ? neigh_queues->free : &neigh_queues->queues[neigh_queues->touched++];

    assert(neigh_queues->touched <= NEIGH_QUEUE_DESTINATIONS && !queue->head);
    neigh_queues->free = queue->next;
    *queue = (struct neigh_queue){.next = *bucket,
                                  .destination = *destination,
                                  .until = worker->now + worker->tables->config->neighbor_wait};
    *bucket = queue;
    neigh_queues->due = min_u64(neigh_queues->count++ ? neigh_queues->due : TICK_NEVER,
                                min_u64(queue->until, worker->now + NEIGH_SOLICIT_INTERVAL));
    return queue;
}

void neigh_queue_solicit(struct worker *worker, unsigned port, const struct ip_address *destination,
                         struct neigh_queue *queue)
{
    struct path awaited;

    if (queue && worker->now < queue->solicit_at)
        return;
    if (route_must_wait(worker->tables, destination, &awaited))
        punt_resolve(worker, port, &awaited);
    if (queue)
        queue->solicit_at = worker->now + NEIGH_SOLICIT_INTERVAL;
}

void neigh_queue_admit(struct worker *worker, struct rte_mbuf *frame)
{
    struct neigh_queues *neigh_queues = worker->neigh_queues;
    struct frame_meta *meta = meta_of(frame);
    struct ip_address destination = frame_destination(frame);
    bool lossless = worker->tables->profile->ports[meta->ingress].lossless >> meta->priority & 1;
    struct neigh_queue *queue = find(neigh_queues, &destination);

    if (!queue && neigh_queues->count < (lossless ? NEIGH_QUEUE_DESTINATIONS : LOSSY_DESTINATIONS))
        queue = open_queue(worker, &destination);
    neigh_queue_solicit(worker, meta->ingress, &destination, queue);
    if (queue && queue->failed) {
        queue->until = worker->now + NEIGH_FAILED_FOR;
        punt_error(worker, frame, DROP_NO_NEIGHBOR);
        return;
    }
    if (!queue || (!lossless && (queue->lossy_frames == NEIGH_QUEUE_LOSSY_FRAMES_EACH ||
                                 neigh_queues->lossy_frames == NEIGH_QUEUE_LOSSY_FRAMES))) {
        ingress_drop(worker, frame, DROP_HOLD_LIMIT);
        return;
    }
    if (!buffer_admit_frame(worker, frame, meta->priority))
        return;
    meta->next = NULL;
    *(queue->head ? &meta_of(queue->tail)->next : &queue->head) = frame;
    queue->tail = frame;
    queue->lossy_frames += !meta->lossless;
    neigh_queues->lossy_frames += !meta->lossless;
    STAT_ADD(neigh_queues->frames, 1);
}

struct rte_mbuf *neigh_queue_pop(struct neigh_queues *neigh_queues, struct neigh_queue *queue)
{
    struct rte_mbuf *frame = queue->head;
    const struct frame_meta *meta = meta_of(frame);

    DEBUG_ASSERT(neigh_queues->frames && (meta->lossless || queue->lossy_frames));
    queue->head = meta->next;
    queue->lossy_frames -= !meta->lossless;
    neigh_queues->lossy_frames -= !meta->lossless;
    WRITE_ONCE(neigh_queues->frames, neigh_queues->frames - 1);
    return frame;
}

void neigh_queue_release(struct worker *worker)
{
    struct neigh_queues *neigh_queues = worker->neigh_queues;

    for (uint32_t n = 0; neigh_queues && n < neigh_queues->touched; n++)
        while (neigh_queues->queues[n].head)
            worker_free(worker, neigh_queue_pop(neigh_queues, &neigh_queues->queues[n]));
}
