/*
 * An AF_XDP socket that receives from one queue of an interface, with its own memory. Frames are
 * copied from that to mbufs, so a deep egress queue never starves the kernel of buffers.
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
    struct xsk_ring_cons done;
};

/* Close it even after a failure. */
int xdp_socket_open(struct xdp_socket *socket, const struct device *device, uint32_t queue,
                    struct rte_mempool *pool, struct error *error);
void xdp_socket_close(struct xdp_socket *socket);

uint16_t xdp_socket_rx_burst(struct xdp_socket *socket, struct rte_mbuf **frames, uint16_t count);
void xdp_socket_stats(const struct xdp_socket *socket, struct device_stats *stats);
