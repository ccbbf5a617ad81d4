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
    struct device *devices[MAX_PORTS];
    struct rte_mempool *pool;
    struct sw *sw;
    bool stopping;
};

/* Registers frame_meta as an mbuf dynamic field. Call it before any device is opened. */
int pollers_register_meta(struct error *error);

/* For sw_create. `devices` and `pool` must be set before the workers start. */
struct sw_io pollers_io(struct pollers *pollers);

/* After a failure too, call pollers_stop. */
int pollers_start(struct pollers *pollers, struct sw *sw, struct error *error);
void pollers_stop(struct pollers *pollers);
