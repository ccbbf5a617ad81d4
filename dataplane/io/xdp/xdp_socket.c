#include "dataplane/io/xdp/xdp_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/io/eal/eal.h"

/* More buffers than slots, so that the kernel counts a full ring apart from a bad frame. */
#define SPARE_CHUNKS 64
#define COMPLETION_RING_FRAMES 64 /* the kernel wants one, though nothing is sent */

/* The kernel frees a closed socket's queue some time later, as after a restart. */
#define BUSY_TIMEOUT_TICKS (3 * TICKS_PER_S)
#define BUSY_RETRY_TICKS (5 * TICKS_PER_MS)

uint16_t xdp_socket_rx_burst(struct xdp_socket *socket, struct rte_mbuf **frames, uint16_t count)
{
    uint32_t from = 0, to = 0;
    uint32_t ready = xsk_ring_cons__peek(&socket->rx, count, &from);
    uint16_t received = 0;

    if (ready == 0)
        return 0;
    if (UNLIKELY(rte_pktmbuf_alloc_bulk(socket->pool, frames, ready) < 0)) {
        xsk_ring_cons__cancel(&socket->rx, ready);
        return 0;
    }
    xsk_ring_prod__reserve(&socket->fill, ready, &to); /* it has a slot for every chunk */
    for (uint32_t i = 0; i < ready; i++) {
        const struct xdp_desc *slot = xsk_ring_cons__rx_desc(&socket->rx, from + i);
        struct rte_mbuf *frame = frames[i];

        if (LIKELY(slot->len <= socket->longest_bytes)) {
            frame->pkt_len = frame->data_len = (uint16_t)slot->len;
            memcpy(rte_pktmbuf_mtod(frame, void *),
                   xsk_umem__get_data(socket->memory.start, slot->addr), slot->len);
            frames[received++] = frame;
        } else {
            rte_pktmbuf_free(frame);
            device_stat_inc(&socket->too_long);
        }
        *xsk_ring_prod__fill_addr(&socket->fill, to + i) = slot->addr;
    }
    xsk_ring_prod__submit(&socket->fill, ready);
    xsk_ring_cons__release(&socket->rx, ready);
    return received;
}

void xdp_socket_stats(const struct xdp_socket *socket, struct device_stats *stats)
{
    struct xdp_statistics kernel = {0};
    socklen_t size = sizeof(kernel);

    getsockopt(socket->fd, SOL_XDP, XDP_STATISTICS, &kernel, &size);
    stats->rx_missed += kernel.rx_ring_full;
    stats->rx_errors += kernel.rx_dropped + atomic_load(&socket->too_long);
}

static int bind_queue(struct xdp_socket *socket, const struct device *device, uint32_t queue)
{
    /* Twice the chunks, since the kernel is late in saying which it has taken. */
    const struct xsk_umem_config shape = {.fill_size = 4 * device->info.ring_frames,
                                          .comp_size = COMPLETION_RING_FRAMES,
                                          .frame_size = XDP_CHUNK_BYTES};
    /* In copy mode every driver behaves alike, and all loss shows in the socket's counters. */
    const struct xsk_socket_config config = {.rx_size = device->info.ring_frames,
                                             .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
                                             .bind_flags = XDP_COPY};
    int status = xsk_umem__create(&socket->umem, socket->memory.start, socket->memory.bytes,
                                  &socket->fill, &socket->done, &shape);

    if (status < 0)
        return status;
    status = xsk_socket__create(&socket->socket, device->identity, queue, socket->umem, &socket->rx,
                                NULL, &config);
    if (status < 0) {
        xsk_umem__delete(socket->umem);
        socket->umem = NULL;
    }
    return status;
}

static void hand_out_chunks(struct xdp_socket *socket, uint32_t rx_chunks)
{
    uint32_t to = 0;

    xsk_ring_prod__reserve(&socket->fill, rx_chunks, &to);
    for (uint64_t chunk = 0; chunk < rx_chunks; chunk++)
        *xsk_ring_prod__fill_addr(&socket->fill, to++) = chunk * XDP_CHUNK_BYTES;
    xsk_ring_prod__submit(&socket->fill, rx_chunks);
}

int xdp_socket_open(struct xdp_socket *socket, const struct device *device, uint32_t queue,
                    struct rte_mempool *pool, struct error *error)
{
    uint32_t ring_frames = device->info.ring_frames;
    uint32_t rx_chunks = ring_frames + RTE_MIN(ring_frames, (uint32_t)SPARE_CHUNKS);
    tick_t limit = eal_now() + BUSY_TIMEOUT_TICKS;
    struct memory_region memory;

    socket->pool = pool;
    socket->longest_bytes = device->mtu + FRAME_OVERHEAD_BYTES;

    int status = memory_map(&memory, (size_t)rx_chunks * XDP_CHUNK_BYTES, error);
    if (status < 0)
        return status;
    socket->memory = memory;
    while ((status = bind_queue(socket, device, queue)) == -EBUSY && eal_now() < limit)
        usleep(BUSY_RETRY_TICKS / TICKS_PER_US);
    if (status < 0)
        return error_set(error, -status, "cannot open an AF_XDP socket on queue %u of %s: %s%s",
                         queue, device->identity, strerror(-status),
                         status == -ENOBUFS ? "; it takes CAP_IPC_LOCK, or a higher 'ulimit -l'"
                         : status == -EBUSY ? "; another program has one there"
                                            : "");
    socket->fd = xsk_socket__fd(socket->socket);
    hand_out_chunks(socket, rx_chunks);
    return 0;
}

void xdp_socket_close(struct xdp_socket *socket)
{
    xsk_socket__delete(socket->socket);
    xsk_umem__delete(socket->umem);
    if (socket->memory.start)
        memory_unmap(&socket->memory);
}
