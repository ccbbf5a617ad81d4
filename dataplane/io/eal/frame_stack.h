/*
 * A mempool driver like DPDK's `stack`, for a pool of mbufs that can grow while it is in use. Each
 * mbuf is initialised as the pool is populated.
 */
#pragma once

#include <stdbool.h>

#include <rte_mempool.h>

#define FRAME_STACK_OPS "rocesw_stack"

/* Makes room for `size` objects in a pool of this driver. False if memory ran out. */
bool frame_stack_resize(struct rte_mempool *pool, unsigned size);

/*
 * Gives a pool that has none of DPDK's caches one for each worker. A buffer that is freed then
 * returns, in bulk, to the worker that received its frame, whose CPU still has its data.
 */
bool frame_stack_add_caches(struct rte_mempool *pool, unsigned workers);

/* The most buffers that those caches hold. */
unsigned frame_stack_cached_frames(unsigned workers);

/* Tells every such pool which worker the calling thread is. */
void frame_stack_set_worker(unsigned index);
