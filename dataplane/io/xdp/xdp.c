/*
 * A port that reads a Linux interface through AF_XDP: a socket on each of the interface's queues,
 * dealt in turn to the port's receive queues. DPDK's af_xdp driver is not used: it serves only the
 * queues that are configured, and its program outlives a crash.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/io/eal/eal.h"
#include "dataplane/io/netdev/ethtool.h"
#include "dataplane/io/netdev/interface.h"
#include "dataplane/io/xdp/xdp_program.h"
#include "dataplane/io/xdp/xdp_socket.h"

#define ADDRESS_POLL_TICKS (250 * TICKS_PER_MS)

struct xdp {
    struct device device;
    struct xdp_socket *sockets;
    uint32_t socket_count;
    struct ring_cursor cursors[DEVICE_MAX_QUEUES];
    struct linux_interface interface;
    struct xdp_program program;
    tick_t next_address_poll;
};

static uint16_t xdp_receive(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                            uint16_t count)
{
    struct xdp *xdp = (struct xdp *)device;
    uint16_t received = 0;

    for (uint32_t i = queue; i < xdp->socket_count && received < count; i += device->rx_queues) {
        uint32_t at =
            ring_cursor_next(&xdp->cursors[queue], queue, device->rx_queues, xdp->socket_count);

        received += xdp_socket_rx_burst(&xdp->sockets[at], frames + received, count - received);
    }
    return received;
}

static uint16_t xdp_transmit_by_priority(struct device *device, unsigned priority,
                                         struct rte_mbuf **frames, uint16_t count)
{
    return sender_transmit(&((struct xdp *)device)->interface.sender, priority, frames, count);
}

static uint16_t xdp_transmit(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    return xdp_transmit_by_priority(device, 0, frames, count);
}

static void xdp_set_speed(struct device *device, uint64_t speed_bps)
{
    sender_set_speed(&((struct xdp *)device)->interface.sender, speed_bps);
}

static void sync_first_addresses(struct xdp *xdp)
{
    const struct device *device = &xdp->device;
    int count = xdp_program_sync_addresses(&xdp->program, device->identity);

    if (count == 0)
        device_notify(device, "%s has no address yet, so nothing is left to the kernel",
                      device->identity);
    if (count > XDP_MAX_ADDRESSES)
        device_notify(device, "%s has %d addresses, and only the first %d reach the kernel",
                      device->identity, count, XDP_MAX_ADDRESSES);
}

static int xdp_start(struct device *device, struct rte_mempool *pool, struct error *error)
{
    struct xdp *xdp = (struct xdp *)device;
    int status;

    for (uint32_t queue = 0; queue < xdp->socket_count; queue++) {
        status = xdp_socket_open(&xdp->sockets[queue], device, queue, pool, error);
        if (status < 0)
            return status;
        status = xdp_program_add_socket(&xdp->program, queue, xdp->sockets[queue].fd);
        if (status < 0)
            return error_set(error, -status, "cannot give the XDP program its socket: %s",
                             strerror(-status));
    }
    if (xdp->interface.shared)
        sync_first_addresses(xdp);
    status = xdp_program_attach(&xdp->program, &xdp->interface.link, error);
    interface_start_counting(&xdp->interface);
    if (status == 0 && !xdp->program.native)
        device_notify(device, "%s refuses native XDP (%s), so the slower generic mode is used",
                      device->identity,
                      xdp->program.native_errno == ERANGE ? "its peer's MTU is too high"
                                                          : strerror(xdp->program.native_errno));
    return status;
}

static bool xdp_poll_link(struct device *device)
{
    struct xdp *xdp = (struct xdp *)device;
    tick_t now = eal_now();

    if (xdp->interface.shared && now >= xdp->next_address_poll) {
        xdp->next_address_poll = now + ADDRESS_POLL_TICKS;
        xdp_program_sync_addresses(&xdp->program, device->identity);
    }
    return interface_poll_link(&xdp->interface, device);
}

static bool xdp_is_gone(const struct device *device)
{
    return interface_is_gone(&((const struct xdp *)device)->interface);
}

static void xdp_stats(struct device *device, struct device_stats *stats)
{
    struct xdp *xdp = (struct xdp *)device;

    for (uint32_t i = 0; i < xdp->socket_count; i++)
        xdp_socket_stats(&xdp->sockets[i], stats);
    stats->rx_missed += xdp_program_no_socket_drops(&xdp->program);
    interface_add_losses(&xdp->interface, 0, stats);
}

static void xdp_close(struct device *device)
{
    struct xdp *xdp = (struct xdp *)device;

    xdp_program_close(&xdp->program);
    for (uint32_t i = 0; i < xdp->socket_count; i++)
        xdp_socket_close(&xdp->sockets[i]);
    free(xdp->sockets);
    interface_release(&xdp->interface);
}

static int allocate_sockets(struct xdp *xdp, struct error *error)
{
    struct device *device = &xdp->device;
    uint32_t count = ethtool_rx_queues(xdp->interface.fd, device->identity);

    if (count > XDP_MAX_SOCKETS || count < device->rx_queues)
        return error_set(error, EINVAL,
                         "%s has %u receive queues, and the port needs from %u to %d; "
                         "'ethtool -L %s' sets their number",
                         device->identity, count, device->rx_queues, XDP_MAX_SOCKETS,
                         device->identity);
    xdp->sockets = aligned_alloc(CACHE_LINE, count * sizeof(*xdp->sockets));
    if (!xdp->sockets)
        return error_no_memory(error);
    memset(xdp->sockets, 0, count * sizeof(*xdp->sockets));
    xdp->socket_count = count;
    device->info.driver = "af_xdp";
    device->info.ring_frames = rte_align32pow2(device->info.ring_frames);
    device->info.ring_overflows = true;
    return 0;
}

static int xdp_open(struct device *device, struct devargs *devargs, struct error *error)
{
    struct xdp *xdp = (struct xdp *)device;
    struct linux_interface *interface = &xdp->interface;
    struct xdp_passthrough passthrough;

    device->ops = (struct device_ops){.receive = xdp_receive,
                                      .transmit = xdp_transmit,
                                      .transmit_by_priority = xdp_transmit_by_priority,
                                      .set_speed = xdp_set_speed,
                                      .start = xdp_start,
                                      .poll_link = xdp_poll_link,
                                      .is_gone = xdp_is_gone,
                                      .stats = xdp_stats,
                                      .close = xdp_close};
    /* All that can be refused comes before the interface is changed. */
    int status = xdp_passthrough_parse(&passthrough, device->spec->kernel, error);
    if (status < 0 || (status = interface_open(interface, devargs->name, error)) < 0 ||
        (status = xdp_program_check_absent(&interface->link, error)) < 0 ||
        (status = allocate_sockets(xdp, error)) < 0 ||
        (status = xdp_program_load(&xdp->program, &passthrough, error)) < 0)
        return status;
    interface->shared = passthrough.count > 0;
    interface->needs_inline_tags = true;
    status = interface_claim(interface, device, error);
    if (status < 0)
        return status;
    interface_check_peer(interface, device);
    return 0;
}

const struct device_driver xdp_driver = {sizeof(struct xdp), xdp_open};
