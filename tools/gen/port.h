/* A port of rocesw-gen: one host model on one DPDK device. */
#pragma once

#include <stdatomic.h>

#include "dataplane/io/device.h"
#include "tools/gen/config.h"

#define GEN_PORT_MAX_FRAME_BYTES 9728 /* longer than any that a host can send */
#define GEN_PORT_BURST 32

struct gen_port {
    const struct gen_host_config *config;
    struct device *device;
    struct rte_mempool *pool;
    struct host *host;
    atomic_bool link_up; /* written by the control thread */
    /* Frames that the device has not yet taken. The host builds no more until they are sent. */
    uint16_t held_count;
    struct rte_mbuf *held[GEN_PORT_BURST];
};

/* Receives all that has arrived, then sends one burst. Returns whether any frame moved. */
bool gen_port_poll(struct gen_port *port, tick_t now);

uint64_t gen_port_held_bytes(const struct gen_port *port);

/* Frees a port, even one that was only partly opened. */
void gen_port_close(struct gen_port *port);
