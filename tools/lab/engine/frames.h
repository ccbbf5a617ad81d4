/*
 * The lab's frame memory, shared by every switch and host of a run. A host's frame holds only its
 * headers. The frame freed last is used first, since it is still in the cache.
 */
#pragma once

#include "dataplane/frame.h"
#include "lib/host/host.h"
#include "tools/lab/engine/timer_wheel.h"

/* Only a switch uses the mbuf's second cache line, so elsewhere it holds the lab's own links. */
struct lab_frame {
    union {
        struct rte_mbuf mbuf;
        struct {
            uint8_t first_line[CACHE_LINE];
            union {
                struct sim_event arrival; /* on its way to a host */
                struct {                  /* on its way to a switch, or free */
                    struct lab_frame *next;
                    tick_t next_at;
                };
            };
        };
    };
    uint8_t data[HOST_HEADER_BYTES];
};

/* In `ol_flags`: a host left out the payload and the ICRC. */
#define FRAME_ABRIDGED 1

/* Frames in order, outside any switch. A zeroed list is empty. */
struct frame_list {
    struct lab_frame *first, *last;
    uint32_t count;
};

static inline void frame_list_add(struct frame_list *list, struct lab_frame *frame)
{
    *(list->count++ ? &list->last->next : &list->first) = frame;
    list->last = frame;
}

static inline struct lab_frame *frame_list_take(struct frame_list *list)
{
    struct lab_frame *frame = list->first;

    list->first = --list->count ? frame->next : NULL;
    return frame;
}

/* A zeroed pool is empty. */
struct frame_pool {
    struct lab_frame *free;
    struct frame_slab *slabs;
};

/* Frees every frame, wherever it is. */
void frame_pool_release(struct frame_pool *pool);

bool frame_pool_grow(struct frame_pool *pool);

/* A frame that holds all of its `length` bytes, or null. */
struct lab_frame *frame_make_whole(struct frame_pool *pool, unsigned length);
struct lab_frame *frame_copy(struct frame_pool *pool, const struct rte_mbuf *original);

void frame_shrink(struct lab_frame *frame);

static inline struct lab_frame *frame_of_arrival(void *arrival)
{
    return (struct lab_frame *)((char *)arrival - offsetof(struct lab_frame, arrival));
}

static inline void frame_prefetch(const struct lab_frame *frame)
{
    __builtin_prefetch(&frame->mbuf, 1);
    __builtin_prefetch(&frame->next, 1);
    __builtin_prefetch(frame->data, 1);
}

/* A frame with no lengths set, or null. */
static inline struct lab_frame *frame_take(struct frame_pool *pool)
{
    if (UNLIKELY(!pool->free) && !frame_pool_grow(pool))
        return NULL;

    struct lab_frame *frame = pool->free;
    pool->free = frame->next;
    return frame;
}

static inline void frame_free(struct frame_pool *pool, struct lab_frame *frame)
{
    if (UNLIKELY(frame->mbuf.buf_addr != frame->data))
        frame_shrink(frame);
    frame->next = pool->free;
    pool->free = frame;
}
