/*
 * DPDK's process-wide state: the EAL, frame memory, polling threads and the real clock. Any thread
 * may call eal_now and eal_sleep; the rest is for the control thread.
 */
#pragma once

#include <pthread.h>

#include "dataplane/io/device.h"
#include "lib/tick.h"

/*
 * Starts the EAL for these devices. Only NICs need hugepages; pools use any that are free.
 * `extra` holds the user's own arguments, or is null. The caller keeps its CPU affinity.
 * SIGPIPE is ignored from here on, unless it has a handler.
 */
int eal_start(const struct device_spec *specs, unsigned count, const char *extra,
              const struct notifier *notifier, struct error *error);

/* Refuses a device that needs something of the EAL for which it was not started. */
int eal_check_later_device(const struct device_spec *spec, struct error *error);

/* After every device is closed and every pool freed. Leaves no file behind. */
void eal_stop(void);

/*
 * Makes `frames` usable buffers, and more for the caches of `threads` polling threads. They
 * lie on the NUMA node of most open NICs if there is room, as the pool's `socket_id` then says.
 */
int eal_mempool_create(uint32_t frames, uint32_t data_room, unsigned threads,
                       struct rte_mempool **pool, struct error *error);

/*
 * Adds buffers to a pool that may be in use, from any one thread. Fails with -ENOTSUP if a NIC or a
 * peer has been told where the pool's memory is.
 */
int eal_mempool_grow(struct rte_mempool *pool, uint32_t frames, struct error *error);
void eal_mempool_free(struct rte_mempool *pool);

/* Starts a polling thread on `cpu`, or on any if it is -1, with signals blocked. Join it. */
int eal_thread_start(pthread_t *thread, const char *name, int cpu, void (*run)(void *),
                     void *argument, struct error *error);

/* The TSC, as ticks since eal_start. */
tick_t eal_now(void);

/* Sleeps for about `ticks`, with fine timer slack. For polling threads that share their CPU. */
void eal_sleep(tick_t ticks);
