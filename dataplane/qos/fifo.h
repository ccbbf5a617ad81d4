/*
 * The frames of an egress queue, in order. The oldest are in an array, which a device can be handed
 * as it is. Only a backlog is linked through frame_meta.next, where each step may miss the cache.
 */
#pragma once

#include "dataplane/frame.h"

#define FIFO_FRONT_FRAMES (2 * BURST)

/* A zeroed one is empty. */
struct frame_fifo {
    struct rte_mbuf *head; /* of those that come after `front` */
    struct rte_mbuf *tail;
    uint32_t linked; /* their number */
    uint16_t first;  /* the part of `front` that is in use */
    uint16_t end;
    struct rte_mbuf *front[FIFO_FRONT_FRAMES];
};

/* `count` is at least 1. */
static ALWAYS_INLINE void fifo_append(struct frame_fifo *fifo, struct rte_mbuf *const *frames,
                                      size_t count)
{
    if (LIKELY(!fifo->linked && fifo->end + count <= ARRAY_SIZE(fifo->front))) {
        struct rte_mbuf **to = fifo->front + fifo->end;

        fifo->end += (uint16_t)count;
        memcpy(to, frames, count * sizeof(*frames));
        return;
    }
    *(fifo->linked ? &meta_of(fifo->tail)->next : &fifo->head) = frames[0];
#pragma GCC unroll 4
    for (size_t i = 1; i < count; i++)
        meta_of(frames[i - 1])->next = frames[i];
    fifo->tail = frames[count - 1];
    meta_of(fifo->tail)->next = NULL;
    fifo->linked += (uint32_t)count;
}

/* The oldest frames: `wanted`, which is at most BURST, or else all. */
static ALWAYS_INLINE struct rte_mbuf **fifo_front(struct frame_fifo *fifo, size_t wanted)
{
    const size_t count = (size_t)fifo->end - fifo->first;

    if (UNLIKELY(fifo->linked) && count < wanted) {
        const size_t moved = min_u64(fifo->linked, wanted - count);
        struct rte_mbuf *frame = fifo->head;

        if (fifo->end + moved > ARRAY_SIZE(fifo->front)) {
            memmove(fifo->front, fifo->front + fifo->first, count * sizeof(*fifo->front));
            fifo->first = 0;
            fifo->end = (uint16_t)count;
        }

        struct rte_mbuf **to = fifo->front + fifo->end;
#pragma GCC unroll 4
        for (size_t i = 0; i < moved; i++, frame = meta_of(frame)->next)
            to[i] = frame;
        fifo->head = frame;
        fifo->linked -= (uint32_t)moved;
        fifo->end += (uint16_t)moved;
    }
    return fifo->front + fifo->first;
}

/* Removes some of the frames that fifo_front has given. */
static ALWAYS_INLINE void fifo_remove(struct frame_fifo *fifo, uint32_t count)
{
    DEBUG_ASSERT(fifo->first + count <= fifo->end);
    fifo->first += (uint16_t)count;
    if (fifo->first == fifo->end)
        fifo->first = fifo->end = 0;
}

struct fifo_cursor {
    const struct frame_fifo *fifo;
    uint32_t at;
    struct rte_mbuf *linked;
};

static inline struct fifo_cursor fifo_cursor(const struct frame_fifo *fifo)
{
    return (struct fifo_cursor){fifo, fifo->first, fifo->head};
}

/* Each frame in turn, and then null. The caller may free it. */
static inline struct rte_mbuf *fifo_next(struct fifo_cursor *cursor)
{
    struct rte_mbuf *frame = cursor->linked;

    if (cursor->at < cursor->fifo->end)
        return cursor->fifo->front[cursor->at++];
    if (frame)
        cursor->linked = meta_of(frame)->next;
    return frame;
}
