/*
 * The mempools of a running switch. Each has room for every frame that the switch can hold, so it
 * does not matter which a port reads into. A port that needs longer buffers than the last pool has
 * gets a new one. Memory is never given back. One thread at a time may call.
 */
#pragma once

#include "dataplane/io/device.h"
#include "dataplane/qos/buffer_profile.h"

#define MAX_FRAME_POOLS 12 /* each one's buffers are at least 1 KiB longer than the last's */

/* Starts zeroed. */
struct frame_memory {
    unsigned pool_count;
    struct rte_mempool *pools[MAX_FRAME_POOLS];
    uint64_t pool_frames[MAX_FRAME_POOLS];
    uint32_t data_room; /* of the last */
};

/* What is known of each port's device, whether or not it is open. */
struct device_needs {
    struct port_device_info facts[MAX_PORTS];
    uint32_t held_frames[MAX_PORTS]; /* outside the buffer */
    uint32_t data_room;
};

/*
 * Makes or grows pools for a configuration, and sets `descriptors` to how many frames its buffer
 * may hold. Where the pools cannot grow, that may be fewer than it needs.
 */
int frame_memory_provide(struct frame_memory *memory, const struct config *config,
                         const struct device_needs *needs, uint64_t *descriptors,
                         struct error *error);
void frame_memory_release(struct frame_memory *memory);

static inline struct rte_mempool *frame_memory_newest(const struct frame_memory *memory)
{
    return memory->pools[memory->pool_count - 1];
}

struct frame_memory_stats {
    uint64_t bytes, buffers, free_buffers;
};

struct frame_memory_stats frame_memory_read(const struct frame_memory *memory);
