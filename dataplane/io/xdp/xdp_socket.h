/*
 * An AF_XDP socket on one queue of an interface, with its own memory. Frames are copied between
 * that and mbufs, so a deep egress queue never starves the kernel of buffers.
 * One thread may receive while another transmits.
 */
#pragma once

#include <xdp/xsk.h>

#include "dataplane/io/driver.h"
#include "dataplane/io/eal/memory.h"

/* A frame has one page, less what the kernel keeps in front of it. */
#define XDP_CHUNK_BYTES 4096
#define XDP_MAX_MTU (XDP_CHUNK_BYTES - XDP_PACKET_HEADROOM - FRAME_OVERHEAD_BYTES)

/* Zero is a valid state, with nothing to close. */
struct xdp_socket {
    struct memory_region memory;
    struct xsk_umem *umem;
    struct xsk_socket *socket;
    struct rte_mempool *pool;
    int fd;
    uint32_t longest_bytes;

    _Alignas(CACHE_LINE) struct xsk_ring_cons rx;
    struct xsk_ring_prod fill;
    _Atomic uint64_t too_long;

    _Alignas(CACHE_LINE) struct xsk_ring_prod tx;
    struct xsk_ring_cons done;
    uint32_t idle_count;
    uint64_t *idle; /* chunks that are free to send from */
    _Atomic uint64_t unsent;
};

/* Only the socket of queue 0 transmits. Close it even after a failure. */
int xdp_socket_open(struct xdp_socket *socket, const struct device *device, uint32_t queue,
                    struct rte_mempool *pool, struct error *error);
void xdp_socket_close(struct xdp_socket *socket);

uint16_t xdp_socket_rx_burst(struct xdp_socket *socket, struct rte_mbuf **frames, uint16_t count);
uint16_t xdp_socket_tx_burst(struct xdp_socket *socket, struct rte_mbuf **frames, uint16_t count);

/* Sends what a busy interface left in the ring. Any thread may call. */
void xdp_socket_flush(struct xdp_socket *socket);

void xdp_socket_stats(const struct xdp_socket *socket, struct device_stats *stats);
