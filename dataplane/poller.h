/*
 * The workers' threads on the real clock, which poll DPDK devices and drive a switch. Control
 * starts and stops them, and may read each poller's counters with READ_ONCE.
 */
#pragma once

#include "dataplane/io/eal/eal.h"
#include "dataplane/switch.h"

struct poller {
    _Alignas(CACHE_LINE) struct pollers *all;
    unsigned index;
    bool started;
    pthread_t thread;
    /* Written by its thread. */
    uint32_t clears;
    tick_t busy;        /* in rounds that did something */
    tick_t longest_gap; /* from one round's start to the next */
    uint64_t stalls;    /* gaps longer than `stall` */
};

struct pollers {
    struct poller each[MAX_WORKERS];
    /* Control may replace these with pollers_set_device and pollers_set_pool. */
    struct device *devices[MAX_PORTS];
    struct rte_mempool *pool; /* for the frames that the switch makes */
    struct sw *sw;
    bool stopping;
};

/* Registers frame_meta as an mbuf dynamic field. Call it before any device is opened. */
int pollers_register_meta(struct error *error);

/* For sw_create. `devices` and `pool` must be set before the workers start. */
struct sw_io pollers_io(struct pollers *pollers);

/* The workers may go on using the old device until a grace period of the switch has passed. */
static inline void pollers_set_device(struct pollers *pollers, unsigned port, struct device *device)
{
    __atomic_store_n(&pollers->devices[port], device, __ATOMIC_RELEASE);
}

static inline void pollers_set_pool(struct pollers *pollers, struct rte_mempool *pool)
{
    __atomic_store_n(&pollers->pool, pool, __ATOMIC_RELEASE);
}

/* After a failure too, call pollers_stop. */
int pollers_start(struct pollers *pollers, struct sw *sw, struct error *error);
void pollers_stop(struct pollers *pollers);
