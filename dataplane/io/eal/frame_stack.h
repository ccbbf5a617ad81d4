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
