/*
 * Frames that wait for a neighbour's MAC, on the worker that read them. They are charged to the
 * buffer, so a lossless sender is paused. They wait by destination, not by next hop, and later
 * frames join them until all have left: so none is passed, even if the route changes meanwhile.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/l3/fib.h"

#define NEIGH_QUEUE_DESTINATIONS 2048
#define NEIGH_QUEUE_LOSSY_FRAMES 1024 /* in all; lossless ones are bounded by the buffer */
#define NEIGH_QUEUE_LOSSY_FRAMES_EACH 128

struct neigh_queue {
    struct neigh_queue *next; /* in its bucket, or among the free */
    struct ip_address destination;
    bool given_up; /* so frames are dropped at once, and a dead host pauses its senders only once */
    uint32_t lossy_frames;
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    tick_t until;
    tick_t ask_at;
};

/* One for each worker. A zeroed one is empty. */
struct neigh_queues {
    uint64_t frames;
    uint32_t lossy_frames;
    uint32_t count;
    uint32_t touched; /* entries ever handed out */
    tick_t due;       /* if `count` is not 0 */
    struct neigh_queue *free;
    struct neigh_queue *buckets[NEIGH_QUEUE_DESTINATIONS / 4];
    struct neigh_queue queues[NEIGH_QUEUE_DESTINATIONS];
};

struct arrival;
struct worker;

/* Whether earlier frames for this destination are still here. */
bool neigh_queue_has_frames(struct neigh_queues *neigh_queues,
                            const struct ip_address *destination);

/* Charges and keeps a frame that routing left EGRESS_HELD, or drops it. */
void neigh_queue_admit(struct arrival *arrival, struct rte_mbuf *frame);

/* Routes some of the frames that need wait no more, gives up on others, and sets `due`. */
void neigh_queue_serve(struct worker *worker);

/* Sends on a frame that has waited, charged. `route` is as route_look_up. */
void neigh_queue_let_go(struct worker *worker, struct rte_mbuf *frame,
                        bool (*route)(struct arrival *, struct rte_mbuf *));

/* Frees the frames of a worker that has stopped. */
void neigh_queue_release(struct worker *worker);
