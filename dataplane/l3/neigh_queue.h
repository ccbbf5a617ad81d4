/*
 * Queues of frames that wait for ARP or ND. Each worker has its own, and control reads only
 * `frames`. The frames are charged to the buffer, so a lossless sender is paused. There is a queue
 * for each destination, not each next hop, and later frames join it until it is empty: so order
 * holds even if the route changes.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/l3/fib.h"

#define NEIGH_QUEUE_DESTINATIONS 2048
#define NEIGH_QUEUE_LOSSY_FRAMES 1024 /* in all; lossless ones are bounded by the buffer */
#define NEIGH_QUEUE_LOSSY_FRAMES_EACH 128
#define NEIGH_SOLICIT_INTERVAL (250 * TICKS_PER_MS)
#define NEIGH_FAILED_FOR (2 * TICKS_PER_S) /* after the last frame */

struct neigh_queue {
    struct neigh_queue *next; /* in its bucket, or among the free */
    struct ip_address destination;
    bool failed; /* timed out: frames are dropped at once, so a dead host causes XOFF only once */
    uint32_t lossy_frames;
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    tick_t until;
    tick_t solicit_at;
};

/* One for each worker. A zeroed one is empty. */
struct neigh_queues {
    uint64_t frames;
    uint32_t lossy_frames;
    uint32_t count;
    uint32_t touched; /* the number of `queues` ever used */
    tick_t due;       /* if `count` is not 0 */
    struct neigh_queue *free;
    struct neigh_queue *buckets[NEIGH_QUEUE_DESTINATIONS / 4];
    struct neigh_queue queues[NEIGH_QUEUE_DESTINATIONS];
};

struct worker;

/* Whether frames for this destination are waiting. */
bool neigh_queue_has_frames(struct neigh_queues *neigh_queues,
                            const struct ip_address *destination);

/* Charges and queues a frame with VERDICT_WAIT_NEIGHBOR, or drops it. */
void neigh_queue_admit(struct worker *worker, struct rte_mbuf *frame);

/* Asks control to resolve the neighbour, unless `queue`, which may be null, has just asked. */
void neigh_queue_solicit(struct worker *worker, unsigned port, const struct ip_address *destination,
                         struct neigh_queue *queue);

/* Removes the first frame, which must exist. The frame stays charged to the buffer. */
struct rte_mbuf *neigh_queue_pop(struct neigh_queues *neigh_queues, struct neigh_queue *queue);

/* Frees the frames of a worker that has stopped. */
void neigh_queue_release(struct worker *worker);
