#include "dataplane/l3/neigh_queue.h"

#include "dataplane/l3/route.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qp/qp_track.h"

#define ASK_EVERY (250 * TICKS_PER_MS)
#define GIVEN_UP_FOR (2 * TICKS_PER_S) /* after the last frame */
#define FRAMES_PER_POLL 256            /* more than a worker reads between two polls */
#define RING_RETRY TICKS_PER_US

/* A scan of a subnet on a lossy priority leaves the rest for lossless frames. */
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

    neigh_queues->free = queue->next;
    *queue = (struct neigh_queue){.next = *bucket,
                                  .destination = *destination,
                                  .until = worker->now + worker->tables->config->neighbor_wait};
    *bucket = queue;
    neigh_queues->due = min_u64(neigh_queues->count++ ? neigh_queues->due : TICK_NEVER,
                                min_u64(queue->until, worker->now + ASK_EVERY));
    return queue;
}

static void ask(struct arrival *arrival, const struct ip_address *destination,
                struct neigh_queue *queue)
{
    struct path awaited;

    if (queue && arrival->worker->now < queue->ask_at)
        return;
    if (route_must_wait(arrival->tables, destination, &awaited))
        punt_resolve(arrival, &awaited);
    if (queue)
        queue->ask_at = arrival->worker->now + ASK_EVERY;
}

void neigh_queue_admit(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct worker *worker = arrival->worker;
    struct neigh_queues *neigh_queues = worker->neigh_queues;
    struct frame_meta *meta = meta_of(frame);
    struct ip_address destination = route_destination(frame);
    bool lossless = arrival->tables->profile->ports[arrival->port].lossless >> meta->priority & 1;
    struct neigh_queue *queue = find(neigh_queues, &destination);

    if (!queue && neigh_queues->count < (lossless ? NEIGH_QUEUE_DESTINATIONS : LOSSY_DESTINATIONS))
        queue = open_queue(worker, &destination);
    ask(arrival, &destination, queue);
    if (queue && queue->given_up) {
        queue->until = worker->now + GIVEN_UP_FOR;
        punt_error(arrival, frame, DROP_NO_NEIGHBOR);
        return;
    }
    if (!queue || (!lossless && (queue->lossy_frames == NEIGH_QUEUE_LOSSY_FRAMES_EACH ||
                                 neigh_queues->lossy_frames == NEIGH_QUEUE_LOSSY_FRAMES))) {
        arrival_drop(arrival, frame, DROP_HOLD_LIMIT);
        return;
    }
    if (!buffer_admit(worker, arrival->port, &frame, 1))
        return;
    meta->next = NULL;
    *(queue->head ? &meta_of(queue->tail)->next : &queue->head) = frame;
    queue->tail = frame;
    queue->lossy_frames += !meta->lossless;
    neigh_queues->lossy_frames += !meta->lossless;
    STAT_ADD(neigh_queues->frames, 1);
}

static struct rte_mbuf *take_first(struct neigh_queues *neigh_queues, struct neigh_queue *queue)
{
    struct rte_mbuf *frame = queue->head;
    const struct frame_meta *meta = meta_of(frame);

    queue->head = meta->next;
    queue->lossy_frames -= !meta->lossless;
    neigh_queues->lossy_frames -= !meta->lossless;
    WRITE_ONCE(neigh_queues->frames, neigh_queues->frames - 1);
    return frame;
}

/* The frame's QP is found again, since it may have aged out. */
static bool route_again(struct arrival *arrival, struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);
    const uint8_t *data = frame_data(frame);
    struct headers headers;
    struct qp *qp = NULL;

    parse_headers(data, frame->data_len, frame->pkt_len, &headers);
    if (headers.roce)
        qp = qp_track_find(arrival->worker, arrival->port, data, &headers,
                           qp_lookup_of(data, &headers, meta->priority, meta->vlan));
    frame_set_qp(frame, qp);
    return route_afresh(arrival, frame);
}

static bool give_up(struct arrival *arrival, struct rte_mbuf *frame)
{
    return punt_error(arrival, frame, DROP_NO_NEIGHBOR);
}

void neigh_queue_let_go(struct worker *worker, struct rte_mbuf *frame,
                        bool (*route)(struct arrival *, struct rte_mbuf *))
{
    const struct frame_meta *meta = meta_of(frame);
    uint32_t pg_id = pg_id_of(meta);
    charge_t charge = charge_of(meta->cells, 1);
    struct arrival arrival;

    arrival_open(&arrival, worker, meta->ingress);
    arrival.releasing = true;
    worker->progress++;

    bool kept =
        route(&arrival, frame) && (!arrival.placement_count || route_place(&arrival, &frame, 1));
    if (kept && meta->egress < MAX_PORTS) {
        arrival_pass(&arrival, &frame, 1);
        return;
    }
    buffer_release(worker, pg_id, charge);
    if (kept && meta->egress == EGRESS_HELD)
        neigh_queue_admit(&arrival, frame);
    else if (kept)
        bridge_flood(&arrival, frame);
}

/* Returns when the wait is next due, or TICK_NEVER if it is over. */
static tick_t serve_queue(struct worker *worker, struct neigh_queue *queue, unsigned *budget)
{
    struct path awaited;
    bool routable = !route_must_wait(worker->tables, &queue->destination, &awaited);
    tick_t now = worker->now;

    if (!routable && !queue->given_up && now >= queue->until) {
        queue->given_up = true;
        queue->until = now + GIVEN_UP_FOR;
    }
    if (!routable && !queue->given_up) {
        if (queue->head) {
            struct arrival arrival;

            arrival_open(&arrival, worker, meta_of(queue->head)->ingress);
            ask(&arrival, &queue->destination, queue);
        }
        return min_u64(queue->until, now + ASK_EVERY);
    }
    if (routable)
        queue->given_up = false;
    for (; queue->head; --*budget) {
        if (!*budget)
            return now;
        if (worker->handoffs && !handoff_room(worker))
            return now + RING_RETRY;
        neigh_queue_let_go(worker, take_first(worker->neigh_queues, queue),
                           routable ? route_again : give_up);
    }
    return routable || now >= queue->until ? TICK_NEVER : queue->until;
}

void neigh_queue_serve(struct worker *worker)
{
    struct neigh_queues *neigh_queues = worker->neigh_queues;
    unsigned budget = FRAMES_PER_POLL;

    neigh_queues->due = TICK_NEVER;
    for (size_t bucket = 0; bucket < ARRAY_SIZE(neigh_queues->buckets); bucket++) {
        for (struct neigh_queue **link = &neigh_queues->buckets[bucket], *queue; (queue = *link);) {
            tick_t due = serve_queue(worker, queue, &budget);

            neigh_queues->due = min_u64(neigh_queues->due, due);
            if (due != TICK_NEVER) {
                link = &queue->next;
                continue;
            }
            *link = queue->next;
            queue->next = neigh_queues->free;
            neigh_queues->free = queue;
            neigh_queues->count--;
        }
    }
}

void neigh_queue_release(struct worker *worker)
{
    struct neigh_queues *neigh_queues = worker->neigh_queues;

    for (uint32_t n = 0; neigh_queues && n < neigh_queues->touched; n++)
        while (neigh_queues->queues[n].head)
            worker_free(worker, take_first(neigh_queues, &neigh_queues->queues[n]));
}
