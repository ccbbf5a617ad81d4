#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf_pool_ops.h>

#include "dataplane/io/driver.h"
#include "dataplane/io/eal/eal.h"
#include "dataplane/io/eal/eal_state.h"
#include "dataplane/io/eal/frame_stack.h"
#include "dataplane/io/eal/hardware.h"
#include "dataplane/io/eal/memory.h"

#define CACHE_FRAMES 512
#define CACHE_PEAK_FRAMES (2 * CACHE_FRAMES)
#define MAX_DATA_ROOM (UINT16_MAX - RTE_PKTMBUF_HEADROOM)

static bool can_grow(void)
{
    return !eal_needs_heap_frames() && !rte_mbuf_user_mempool_ops();
}

/*
 * A stack hands out the buffer that was freed last, which is still in the CPU's cache. DPDK's
 * default, a ring, walks through the whole pool once a queue outgrows a thread's cache.
 */
static int choose_ops(struct rte_mempool *pool)
{
    if (!rte_mbuf_user_mempool_ops() &&
        rte_mempool_set_ops_byname(pool, can_grow() ? FRAME_STACK_OPS : "stack", NULL) == 0)
        return 0;
    return rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL);
}

static uint64_t pool_bytes(uint64_t buffers, uint32_t element_bytes)
{
    /* One more, for what alignment wastes at the start. */
    return (buffers + 1) * rte_mempool_calc_obj_size(element_bytes, 0, NULL);
}

static int heap_error(uint64_t bytes, struct error *error)
{
    uint64_t mebibytes = div_round_up(bytes, 1 << 20);

    if (rte_eal_has_hugepages())
        return error_set(error, ENOMEM,
                         "the free hugepages have no room for %" PRIu64 " MiB: run '%s'", mebibytes,
                         hardware_hugepage_command(bytes).text);
    return error_set(error, ENOMEM,
                     "DPDK's own memory has no room for %" PRIu64
                     " MiB: give eal a larger -m, in MiB",
                     mebibytes);
}

static int heap_index_error(uint64_t buffers, struct error *error)
{
    return heap_error(2 * buffers * sizeof(void *), error);
}

static void release_memory(struct rte_mempool_memhdr *header, void *memory)
{
    (void)header;
    memory_unmap(memory);
    free(memory);
}

/* The EAL's heap has a fixed size and small pages when there are no hugepages. */
static int populate_from_mapping(struct rte_mempool *pool, struct error *error)
{
    struct memory_region *memory = malloc(sizeof(*memory));

    if (!memory)
        return error_no_memory(error);
    int status =
        memory_map(memory, pool_bytes(pool->size - pool->populated_size, pool->elt_size), error);
    if (status < 0) {
        free(memory);
        return status;
    }
    if (rte_mempool_populate_iova(pool, memory->start, (uintptr_t)memory->start, memory->bytes,
                                  release_memory, memory) <= 0) {
        release_memory(NULL, memory);
        return heap_index_error(pool->size, error);
    }
    return 0;
}

static int populate(struct rte_mempool *pool, struct error *error)
{
    uint64_t bytes = pool_bytes(pool->size, pool->elt_size);

    if (choose_ops(pool) < 0)
        return error_set(error, ENOENT, "DPDK has no mempool driver '%s'",
                         rte_mbuf_best_mempool_ops());
    if (!eal_needs_heap_frames())
        return populate_from_mapping(pool, error);
    if (!rte_eal_has_hugepages() && memory_check(bytes, error) < 0)
        return -ENOMEM;
    return rte_mempool_populate_default(pool) < 0 ? heap_error(bytes, error) : 0;
}

static bool returns_buffers(unsigned threads)
{
    return threads > 1 && can_grow();
}

static int create(uint64_t buffers, uint32_t data_room, unsigned threads, int node,
                  struct rte_mempool **result, struct error *error)
{
    static unsigned serial;
    struct rte_pktmbuf_pool_private layout = {
        .mbuf_data_room_size = (uint16_t)(RTE_PKTMBUF_HEADROOM + data_room),
    };
    uint32_t element_bytes = sizeof(struct rte_mbuf) + layout.mbuf_data_room_size;
    /* Only a NIC needs each buffer within one page, and small pages would waste half of each. */
    unsigned flags =
        eal_needs_heap_frames() && rte_eal_has_hugepages() ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
    char name[RTE_MEMPOOL_NAMESIZE];

    if (data_room > MAX_DATA_ROOM || buffers > INT32_MAX)
        return error_set(error, E2BIG, "DPDK allows %d buffers of %d bytes", INT32_MAX,
                         MAX_DATA_ROOM);
    snprintf(name, sizeof(name), "frames%u", serial++);
    struct rte_mempool *pool = rte_mempool_create_empty(name, (unsigned)buffers, element_bytes,
                                                        returns_buffers(threads) ? 0 : CACHE_FRAMES,
                                                        sizeof(layout), node, flags);
    if (!pool)
        return heap_index_error(buffers, error);
    rte_pktmbuf_pool_init(pool, &layout);

    int status = populate(pool, error);
    if (!status && returns_buffers(threads) && !frame_stack_add_caches(pool, threads))
        status = error_no_memory(error);
    if (status < 0) {
        rte_mempool_free(pool);
        return status;
    }
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    *result = pool;
    return 0;
}

int eal_mempool_create(uint32_t frames, uint32_t data_room, unsigned threads,
                       struct rte_mempool **pool, struct error *error)
{
    /* The control thread has a cache too. */
    uint64_t buffers =
        frames + (returns_buffers(threads) ? frame_stack_cached_frames(threads)
                                           : (threads + UINT64_C(1)) * CACHE_PEAK_FRAMES);
    int node = eal_needs_heap_frames() ? devices_node() : SOCKET_ID_ANY;
    int status = create(buffers, data_room, threads, node, pool, error);

    if (status < 0 && node != SOCKET_ID_ANY)
        status = create(buffers, data_room, threads, SOCKET_ID_ANY, pool, error);
    if (status < 0)
        error_prefix(error, "cannot make %" PRIu64 " frame buffers of %u bytes", buffers,
                     data_room);
    return status;
}

int eal_mempool_grow(struct rte_mempool *pool, uint32_t frames, struct error *error)
{
    const uint32_t before = pool->size;

    if (!can_grow())
        return error_set(error, ENOTSUP, "frame memory that DPDK shares with a device cannot grow");
    if (frames > INT32_MAX - before || !frame_stack_resize(pool, before + frames))
        return error_no_memory(error);
    __atomic_store_n(&pool->size, before + frames, __ATOMIC_RELAXED);

    int status = populate_from_mapping(pool, error);
    if (status < 0) {
        __atomic_store_n(&pool->size, before, __ATOMIC_RELAXED);
        error_prefix(error, "cannot make %u more frame buffers", frames);
    }
    return status;
}

void eal_mempool_free(struct rte_mempool *pool)
{
    rte_mempool_free(pool);
}
