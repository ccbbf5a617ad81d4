#include "dataplane/io/ethdev.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_bus_vdev.h>
#include <rte_dev.h>

#include "dataplane/io/eal/eal_log.h"

#define NIC_BUFFER_STEP_BYTES 1024 /* NICs round a buffer's size down to this */
#define NIC_FRAME_EXTRA_BYTES 32   /* FCS, a second tag, a virtio header */
#define MAX_DESCRIPTORS 32768
#define BPS_PER_MBPS UINT64_C(1000000)

static uint64_t highest_speed_bps(uint32_t capabilities)
{
    static const uint32_t speeds_mbps[] = {400000, 200000, 100000, 56000, 50000, 40000, 25000,
                                           20000,  10000,  5000,   2500,  1000,  100,   10};

    for (size_t i = 0; i < ARRAY_SIZE(speeds_mbps); i++)
        if (capabilities & rte_eth_speed_bitflag(speeds_mbps[i], RTE_ETH_LINK_FULL_DUPLEX))
            return speeds_mbps[i] * BPS_PER_MBPS;
    return 0;
}

static bool ethdev_poll_link(struct device *device)
{
    struct ethdev *ethdev = (struct ethdev *)device;
    struct rte_eth_link link;

    ethdev->link_up = rte_eth_link_get_nowait(ethdev->port, &link) == 0 && link.link_status;
    if (ethdev->hardware && ethdev->link_up)
        device->info.link_bps =
            link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed * BPS_PER_MBPS;
    return ethdev->link_up;
}

static bool find_port(struct ethdev *ethdev, const char *name, struct rte_eth_dev_info *info)
{
    uint16_t port;

    RTE_ETH_FOREACH_DEV(port)
    {
        if (rte_eth_dev_info_get(port, info) == 0 && !strcmp(rte_dev_name(info->device), name)) {
            ethdev->port = port;
            ethdev->attached = true;
            break;
        }
    }
    return ethdev->attached;
}

static int hotplug(const struct devargs *devargs)
{
    const char *arguments = strchr(devargs->text, ',');
    int status = rte_dev_probe(devargs->text);

    /*
     * DPDK 24.11 refuses 128 characters or more, the limit of its message to secondary processes.
     */
    if (status != -E2BIG || devargs->hardware || !arguments)
        return status;
    eal_log_clear();
    return rte_vdev_init(devargs->name, arguments + 1);
}

static int probe(struct ethdev *ethdev, const struct devargs *devargs,
                 struct rte_eth_dev_info *info, struct error *error)
{
    char what[DEVARGS_NAME_BYTES + 32];

    if (find_port(ethdev, devargs->name, info))
        return 0;
    if (rte_eth_dev_count_total() >= RTE_MAX_ETHPORTS)
        return error_set(error, ENOSPC, "DPDK allows %d devices", RTE_MAX_ETHPORTS);

    /* A NIC that the EAL could not attach is probed again, to get the cause from the log. */
    eal_log_clear();
    int status = hotplug(devargs);
    snprintf(what, sizeof(what), "cannot open %s", devargs->name);
    if (status == -EFAULT) /* how the EAL says that no bus claims the name */
        return error_set(error, ENODEV, "'%s' is no PCI address, and no DPDK driver has that name",
                         devargs->name);
    if (status < 0)
        return eal_log_error(error, -status, what);
    if (!find_port(ethdev, devargs->name, info))
        return error_set(error, ENODEV, "%s is not an Ethernet device", devargs->name);
    if (!devargs->hardware)
        ethdev->created = info->device;
    return 0;
}

static uint32_t largest_mtu(const struct rte_eth_dev_info *info)
{
    return (uint32_t)min_u64(info->max_mtu, sub_floor(info->max_rx_pktlen, FRAME_OVERHEAD_BYTES));
}

static int check_limits(const struct ethdev *ethdev, const struct rte_eth_dev_info *info,
                        struct error *error)
{
    const struct device *device = &ethdev->device;

    if (!ethdev->ignores_mtu && device->mtu > largest_mtu(info))
        return error_set(error, EINVAL, "%s allows an MTU of at most %u, not %u", device->identity,
                         largest_mtu(info), device->mtu);
    if (device->rx_queues > info->max_rx_queues)
        return error_set(error, EINVAL, "%s has at most %u receive queues, not %u",
                         device->identity, info->max_rx_queues, device->rx_queues);
    return 0;
}

/* Describes the device as a NIC, whose rings hold our buffers. */
static void describe(struct ethdev *ethdev, const struct rte_eth_dev_info *dpdk)
{
    struct device *device = &ethdev->device;
    struct device_info *info = &device->info;

    ethdev->rx_descriptors = (uint16_t)min_u64(rte_align64pow2(info->ring_frames), MAX_DESCRIPTORS);
    ethdev->tx_descriptors = ethdev->rx_descriptors;
    rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->port, &ethdev->rx_descriptors,
                                     &ethdev->tx_descriptors);
    ethdev->interface_index = dpdk->if_index;
    info->driver = dpdk->driver_name;
    info->max_mtu = ethdev->ignores_mtu ? 0 : largest_mtu(dpdk);
    info->ring_frames = ethdev->rx_descriptors;
    info->ring_overflows = true;
    info->held_frames =
        device->rx_queues * (ethdev->rx_descriptors + NIC_SPARE_FRAMES) + ethdev->tx_descriptors;
    info->data_room =
        RTE_ALIGN_CEIL(RTE_MAX(info->data_room + NIC_FRAME_EXTRA_BYTES, dpdk->min_rx_bufsize),
                       NIC_BUFFER_STEP_BYTES);
    if (ethdev->hardware) {
        info->link_bps = highest_speed_bps(dpdk->speed_capa);
        ethdev_poll_link(device);
    }
}

int ethdev_attach(struct ethdev *ethdev, const struct devargs *devargs, struct error *error)
{
    struct rte_eth_dev_info info = {0};
    int status = probe(ethdev, devargs, &info, error);

    if (status < 0 || (status = check_limits(ethdev, &info, error)) < 0)
        return status;
    ethdev->rx_rings = ethdev->device.rx_queues;
    if (ethdev->tx_queues == 0)
        ethdev->tx_queues = 1;
    describe(ethdev, &info);
    return 0;
}

static int configure_port(struct ethdev *ethdev)
{
    const struct device *device = &ethdev->device;
    struct rte_eth_conf conf = ethdev->conf;
    struct rte_eth_dev_info info;
    int status = rte_eth_dev_info_get(ethdev->port, &info);

    if (status < 0)
        return status;
    /* Not every driver leaves room for a VLAN tag beyond the MTU. */
    if (!ethdev->ignores_mtu)
        conf.rxmode.mtu = (uint32_t)min_u64(device->mtu + RTE_VLAN_HLEN, largest_mtu(&info));
    /* Without the UDP types, every QP between two hosts would share one queue. */
    uint64_t types = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
    if (device->rx_queues > 1 && conf.rxmode.mq_mode == RTE_ETH_MQ_RX_NONE) {
        conf.rxmode.mq_mode = types ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE;
        conf.rx_adv_conf.rss_conf.rss_hf = types;
        if (!types && ethdev->hardware)
            device_notify(device, "warning: %s has no RSS, so only its first queue receives",
                          info.driver_name);
    }
    return rte_eth_dev_configure(ethdev->port, ethdev->rx_rings, ethdev->tx_queues, &conf);
}

int ethdev_set_up_rx(const struct ethdev *ethdev, uint16_t queue, uint16_t descriptors,
                     struct rte_mempool *pool)
{
    struct rte_eth_dev_info info;
    int status = rte_eth_dev_info_get(ethdev->port, &info);

    if (status < 0)
        return status;
    /* A frame that finds no descriptor is to wait in the NIC, whose flow control then acts. */
    info.default_rxconf.rx_drop_en = 0;
    return rte_eth_rx_queue_setup(ethdev->port, queue, descriptors,
                                  (unsigned)rte_eth_dev_socket_id(ethdev->port),
                                  &info.default_rxconf, pool);
}

int ethdev_configure(struct ethdev *ethdev, struct rte_mempool *pool, struct error *error)
{
    uint16_t port = ethdev->port;
    unsigned socket = (unsigned)rte_eth_dev_socket_id(port);

    eal_log_clear();
    int status = configure_port(ethdev);
    for (uint16_t queue = 0; status == 0 && queue < ethdev->rx_rings; queue++)
        status = ethdev_set_up_rx(ethdev, queue, ethdev->rx_descriptors, pool);
    for (uint16_t queue = 0; status == 0 && queue < ethdev->tx_queues; queue++)
        status = rte_eth_tx_queue_setup(port, queue, ethdev->tx_descriptors, socket, NULL);
    return status < 0 ? eal_log_error(error, -status, "cannot configure the device") : 0;
}

int ethdev_run(struct ethdev *ethdev, struct error *error)
{
    const struct device *device = &ethdev->device;
    int status = rte_eth_dev_start(ethdev->port);

    if (status < 0)
        return eal_log_error(error, -status, "cannot start the device");

    /* A virtual device that has no such mode filters nothing. */
    status = rte_eth_promiscuous_enable(ethdev->port);
    if (status < 0 && ethdev->hardware)
        device_notify(device, "%s refuses promiscuous mode, so it receives only its own frames",
                      device->identity);
    rte_eth_allmulticast_enable(ethdev->port);
    rte_eth_stats_reset(ethdev->port);
    return 0;
}

static int ethdev_start(struct device *device, struct rte_mempool *pool, struct error *error)
{
    int status = ethdev_configure((struct ethdev *)device, pool, error);

    return status < 0 ? status : ethdev_run((struct ethdev *)device, error);
}

static void ethdev_stats(struct device *device, struct device_stats *stats)
{
    const struct ethdev *ethdev = (struct ethdev *)device;
    struct rte_eth_stats eth_stats;

    if (rte_eth_stats_get(ethdev->port, &eth_stats) < 0)
        return;
    stats->rx_missed += eth_stats.imissed;
    stats->rx_errors += eth_stats.ierrors;
    /* Virtual drivers count here the frames that they did not take, which are not lost. */
    if (ethdev->hardware)
        stats->tx_errors += eth_stats.oerrors;
}

static void ethdev_close(struct device *device)
{
    const struct ethdev *ethdev = (struct ethdev *)device;

    if (!ethdev->attached)
        return;
    rte_eth_dev_stop(ethdev->port);
    rte_eth_dev_close(ethdev->port);
    if (ethdev->created)
        rte_dev_remove(ethdev->created);
}

static uint16_t ethdev_receive(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                               uint16_t count)
{
    return rte_eth_rx_burst(((struct ethdev *)device)->port, queue, frames, count);
}

static uint16_t ethdev_transmit(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    return rte_eth_tx_burst(((struct ethdev *)device)->port, 0, frames, count);
}

const struct device_ops ethdev_ops = {
    .receive = ethdev_receive,
    .transmit = ethdev_transmit,
    .start = ethdev_start,
    .poll_link = ethdev_poll_link,
    .stats = ethdev_stats,
    .close = ethdev_close,
};

void remove_stale_socket(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat status;

    if (strlen(path) >= sizeof(address.sun_path) || lstat(path, &status) < 0 ||
        !S_ISSOCK(status.st_mode))
        return;
    memcpy(address.sun_path, path, strlen(path));

    /*
     * A live stream listener fails a datagram connect with another errno, and sees no connection.
     */
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 && errno == ECONNREFUSED)
        unlink(path);
    close(fd);
}
