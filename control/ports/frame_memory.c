#include "control/ports/frame_memory.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/io/eal/eal.h"

/* Room for live changes that need more frames, such as more headroom, as a share of the profile's.
 */
#define SPARE_DIVISOR 4

/* A later pool's buffers are rounded as a NIC's are, so that they also do for its next MTU. */
#define DATA_ROOM_STEP 1024

/* Each worker's burst with its copies, PFC frames, cpu_tx frames, and what the drivers keep. */
static uint64_t frames_outside(const struct config *config, const struct device_needs *needs)
{
    uint64_t frames = (uint64_t)config->worker_count * (2 * BURST + config->port_count) +
                      (uint64_t)CPU_TX_RESERVE_FRAMES * config->port_count;

    for (unsigned port = 0; port < config->port_count; port++)
        frames += needs->held_frames[port];
    return frames;
}

static int grow_pools(struct frame_memory *memory, uint64_t needed, uint64_t wanted,
                      struct error *error)
{
    for (unsigned i = 0; i < memory->pool_count; i++) {
        if (memory->pool_frames[i] >= needed)
            continue;

        int result =
            eal_mempool_grow(memory->pools[i], (uint32_t)(wanted - memory->pool_frames[i]), error);
        if (result)
            return result == -ENOTSUP ? 0 : result;
        memory->pool_frames[i] = wanted;
    }
    return 0;
}

static int add_pool(struct frame_memory *memory, uint64_t frames, uint32_t data_room,
                    unsigned workers, struct error *error)
{
    assert(memory->pool_count < MAX_FRAME_POOLS);
    if (memory->pool_count)
        data_room = RTE_ALIGN_CEIL(data_room, DATA_ROOM_STEP);

    int result = eal_mempool_create((uint32_t)frames, data_room, workers,
                                    &memory->pools[memory->pool_count], error);
    if (result)
        return result;
    memory->pool_frames[memory->pool_count++] = frames;
    memory->data_room = data_room;
    return 0;
}

int frame_memory_provide(struct frame_memory *memory, const struct config *config,
                         const struct device_needs *needs, uint64_t *descriptors,
                         struct error *error)
{
    const uint64_t outside = frames_outside(config, needs);
    struct buffer_profile *profile;
    int result = buffer_profile_make(config, needs->facts, &profile, error);

    if (result)
        return result;

    const uint64_t needed = profile->descriptors + outside;
    const uint64_t wanted = needed + profile->descriptors / SPARE_DIVISOR;
    free(profile);
    result = grow_pools(memory, needed, wanted, error);
    if (!result && needs->data_room > memory->data_room)
        result = add_pool(memory, wanted, needs->data_room, config->worker_count, error);
    if (result) {
        error_prefix(error, "[switch] stall, [buffer] size and the ports' wire speed, delay, ring "
                            "and mtu ask for too much");
        return result;
    }
    *descriptors = UINT64_MAX;
    for (unsigned i = 0; i < memory->pool_count; i++)
        *descriptors =
            min_u64(*descriptors, max_u64(sub_floor(memory->pool_frames[i], outside), 1));
    return 0;
}

void frame_memory_release(struct frame_memory *memory)
{
    while (memory->pool_count)
        eal_mempool_free(memory->pools[--memory->pool_count]);
}

struct frame_memory_stats frame_memory_read(const struct frame_memory *memory)
{
    struct frame_memory_stats stats = {0};

    for (unsigned i = 0; i < memory->pool_count; i++) {
        const struct rte_mempool *pool = memory->pools[i];
        uint64_t buffers = READ_ONCE(pool->size);

        stats.bytes += buffers * (pool->header_size + pool->elt_size + pool->trailer_size);
        stats.buffers += buffers;
        stats.free_buffers += rte_mempool_avail_count(pool);
    }
    return stats;
}
