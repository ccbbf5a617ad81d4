/* A NIC: any DPDK device that is not one of the virtual ones that we know. */
#include "dataplane/io/nic/nic.h"

#include <errno.h>
#include <string.h>

#include "dataplane/io/eal/eal.h"
#include "dataplane/io/netdev/link.h"

#define LINK_POLL_INTERVAL (100 * TICKS_PER_MS) /* asking can be a slow call into firmware */

static const enum rte_eth_event_type events[] = {RTE_ETH_EVENT_INTR_LSC, RTE_ETH_EVENT_INTR_RMV,
                                                 RTE_ETH_EVENT_INTR_RESET};

/* Runs on DPDK's interrupt thread, which may not call into the driver. */
static int on_event(uint16_t port, enum rte_eth_event_type event, void *nic, void *unused)
{
    (void)port, (void)unused;
    atomic_fetch_or(&((struct nic *)nic)->events, 1U << event);
    return 0;
}

/* Before DPDK 22.11.6, configuring an mlx5 port leaves the MTU as Linux has it. */
static int set_kernel_mtu(const struct nic *nic, struct error *error)
{
    uint16_t mtu = 0;
    int status = rte_eth_dev_get_mtu(nic->ethdev.port, &mtu);

    if (status == 0)
        status = rte_eth_dev_set_mtu(nic->ethdev.port, mtu);
    if (status < 0)
        return error_set(error, -status, "cannot give %s an MTU of %u: %s", nic->kernel_name, mtu,
                         strerror(-status));
    return 0;
}

static int configure(struct nic *nic, struct rte_mempool *pool, struct error *error)
{
    struct linux_link link;

    if (*nic->kernel_name && link_get(nic->ethdev.interface_index, LINK_OWN_NAMESPACE, &link) == 0)
        nic->kernel_mtu = (uint16_t)link.mtu;

    int status = ethdev_configure(&nic->ethdev, pool, error);
    if (status < 0 && nic->flow_ctrl.nic_obeys)
        error_prefix(error, "with the queues that pfc_obey = nic needs");
    if (status == 0 && nic->profile->is_mlx5)
        status = set_kernel_mtu(nic, error);
    if (status == 0 && nic->uses_dcb)
        status = nic_size_class_rings(nic, pool, error);
    return status;
}

static int nic_start(struct device *device, struct rte_mempool *pool, struct error *error)
{
    struct nic *nic = (struct nic *)device;
    int status = configure(nic, pool, error);

    if (status < 0)
        return status;
    nic->has_callbacks = true;
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        rte_eth_dev_callback_register(nic->ethdev.port, events[i], on_event, nic);
    status = ethdev_run(&nic->ethdev, error);
    if (status == 0 && nic->uses_dcb)
        status = nic_map_classes(nic, error);
    if (status < 0)
        return status;
    nic_read_counters(nic, &nic->at_start); /* the kernel's cannot be reset */
    return nic_set_flow_control(nic, error);
}

static bool nic_poll_link(struct device *device)
{
    struct nic *nic = (struct nic *)device;
    unsigned pending = atomic_exchange(&nic->events, 0);

    if (pending & ~(1U << RTE_ETH_EVENT_INTR_LSC) && !nic->gone) {
        nic->gone = true;
        device_notify(device, "%s was removed or reset; it stays down until the switch restarts",
                      device->identity);
    }
    if (nic->gone)
        return false;

    tick_t now = eal_now();
    if (pending || now >= nic->next_link_poll) {
        nic->next_link_poll = now + LINK_POLL_INTERVAL;
        if (ethdev_ops.poll_link(device))
            nic_check_link_pause(nic);
    }
    return nic->ethdev.link_up;
}

static void nic_stats(struct device *device, struct device_stats *stats)
{
    const struct nic *nic = (struct nic *)device;
    struct device_stats now;

    ethdev_ops.stats(device, stats);
    nic_read_counters(nic, &now);
    device_stats_add_since(stats, &now, &nic->at_start);
}

static void nic_close(struct device *device)
{
    struct nic *nic = (struct nic *)device;

    nic_restore_flow_control(nic);
    if (nic->kernel_mtu)
        rte_eth_dev_set_mtu(nic->ethdev.port, nic->kernel_mtu);
    for (size_t i = 0; nic->has_callbacks && i < ARRAY_SIZE(events); i++)
        while (rte_eth_dev_callback_unregister(nic->ethdev.port, events[i], on_event, nic) ==
               -EAGAIN)
            eal_sleep(TICKS_PER_MS); /* it is running */
    ethdev_ops.close(device);
}

static int nic_open(struct device *device, struct devargs *devargs, struct error *error)
{
    struct nic *nic = (struct nic *)device;
    struct ethdev *ethdev = &nic->ethdev;
    struct rte_eth_dev_info info;

    device->ops = ethdev_ops;
    device->ops.start = nic_start;
    device->ops.poll_link = nic_poll_link;
    device->ops.stats = nic_stats;
    device->ops.close = nic_close;
    nic->flow_ctrl = device->spec->flow_ctrl;
    ethdev->hardware = true;

    int status = ethdev_attach(ethdev, devargs, error);
    if (status < 0)
        return status;
    status = rte_eth_dev_info_get(ethdev->port, &info);
    if (status < 0)
        return error_set(error, -status, "%s does not describe itself", devargs->name);
    if (info.if_index)
        if_indextoname(info.if_index, nic->kernel_name);
    status = nic_check_profile(nic, devargs, &info, error);
    if (status < 0)
        return status;

    device->info.nic = true;
    device->info.node = rte_eth_dev_socket_id(ethdev->port);
    /* With the interrupt on, DPDK answers a poll with the state that the last interrupt left. */
    ethdev->conf.intr_conf.lsc =
        *info.dev_flags & RTE_ETH_DEV_INTR_LSC && !nic->profile->loses_link_interrupts;
    ethdev->conf.intr_conf.rmv = (*info.dev_flags & RTE_ETH_DEV_INTR_RMV) != 0;
    nic_choose_queues(nic, &info);
    return 0;
}

const struct device_driver nic_driver = {sizeof(struct nic), nic_open};
