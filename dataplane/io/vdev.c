/* DPDK's virtual devices other than memif: what each needs before it is safe to use. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include <pcap/pcap.h>

#include "dataplane/io/eal/eal.h"
#include "dataplane/io/ethdev.h"
#include "dataplane/io/netdev/link.h"

#define LOOP_RING_FRAMES 1024 /* fixed in net_ring */
#define TAP_RING_FRAMES 1000  /* Linux's default txqueuelen */
#define TAP_MAX_MTU 1500
#define MAX_BUFFER_BYTES 16384

/* Replaces a NIC's needs, which ethdev_attach assumes, with this driver's. */
static void describe_copying(struct device *device, const struct device_info *wanted)
{
    const char *driver = device->info.driver;

    device->info = *wanted;
    device->info.driver = driver;
}

/* For drivers that write to Linux, and do not say why it refused a frame. */
static uint16_t transmit_or_give_up(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    uint16_t done = 0;

    for (; done < count; done++) {
        uint32_t bytes = frames[done]->pkt_len; /* the driver frees what it takes */

        if (ethdev_ops.transmit(device, frames + done, 1))
            refusals_note_taken(&device->refusals, bytes);
        else if (refusals_give_up(&device->refusals, bytes, eal_now()))
            device_discard(device, frames[done]);
        else
            break;
    }
    return done;
}

static int make_room(struct device_info *info, uint64_t frame_bytes, struct error *error)
{
    if (frame_bytes > MAX_BUFFER_BYTES)
        return error_set(error, EINVAL, "a frame of %lu bytes is over the limit of %d", frame_bytes,
                         MAX_BUFFER_BYTES);
    info->data_room = (uint32_t)max_u64(info->data_room, frame_bytes);
    return 0;
}

/* With infinite_rx the driver loads the whole file, each frame into one buffer. */
static int measure_capture(pcap_t *capture, struct device_info *info, struct error *error)
{
    struct pcap_pkthdr *header;
    const u_char *data;
    uint32_t before = info->held_frames;
    int status;

    while ((status = pcap_next_ex(capture, &header, &data)) == 1) {
        if (make_room(info, header->caplen, error) < 0)
            return -EINVAL;
        info->held_frames++;
    }
    if (status == PCAP_ERROR)
        return error_set(error, EINVAL, "%s", pcap_geterr(capture));
    return info->held_frames > before ? 0 : error_set(error, EINVAL, "it has no frames to repeat");
}

static int check_capture(const char *path, bool repeats, struct device_info *info,
                         struct error *error)
{
    char complaint[PCAP_ERRBUF_SIZE];
    struct stat file;
    int status = 0;

    if (stat(path, &file) < 0)
        return error_set(error, errno, "%s", strerror(errno));
    if (S_ISFIFO(file.st_mode))
        return error_set(error, EINVAL, "it is a pipe, which would block the port's thread");

    pcap_t *capture = pcap_open_offline(path, complaint);
    if (!capture)
        return error_set(error, EINVAL, "%s", complaint);
    if (pcap_datalink(capture) != DLT_EN10MB)
        status = error_set(error, EINVAL, "it holds %s frames, not Ethernet",
                           pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture)));
    else if (repeats)
        status = measure_capture(capture, info, error);
    pcap_close(capture);
    return status;
}

static int prepare_pcap(struct ethdev *ethdev, struct devargs *devargs, struct device_info *info,
                        struct error *error)
{
    bool repeats = devargs_number(devargs, "infinite_rx", 0) > 0;
    char path[DEVARGS_BYTES];
    unsigned files = 0;

    for (; devargs_get(devargs, "rx_pcap", files, path); files++) {
        int status = check_capture(path, repeats, info, error);

        if (status < 0) {
            error_prefix(error, "%s", path);
            return status;
        }
    }
    if (files > ethdev->device.rx_queues)
        return error_set(error, EINVAL, "%u rx_pcap files need as many receive queues", files);
    info->ring_overflows = devargs_has(devargs, "iface") || devargs_has(devargs, "rx_iface") ||
                           devargs_has(devargs, "rx_iface_in");
    if (devargs_has(devargs, "iface") || devargs_has(devargs, "tx_iface"))
        ethdev->device.ops.transmit = transmit_or_give_up;
    return 0;
}

static int prepare_null(struct ethdev *ethdev, struct devargs *devargs, struct device_info *info,
                        struct error *error)
{
    (void)ethdev;
    /* The driver makes frames of this size whatever the buffers hold. */
    return make_room(info, devargs_number(devargs, "size", 0), error);
}

static int prepare_ring(struct ethdev *ethdev, struct devargs *devargs, struct device_info *info,
                        struct error *error)
{
    (void)ethdev, (void)devargs, (void)error;
    info->ring_frames = info->held_frames = LOOP_RING_FRAMES;
    return 0;
}

/* What the kernel could not put into the tap's queue, it counts as dropped on sending. */
static void tap_stats(struct device *device, struct device_stats *stats)
{
    struct linux_link link;

    ethdev_ops.stats(device, stats);
    if (link_get(((struct ethdev *)device)->interface_index, LINK_OWN_NAMESPACE, &link) == 0)
        stats->rx_missed += link.stats.tx_dropped;
}

static int prepare_tap(struct ethdev *ethdev, struct devargs *devargs, struct device_info *info,
                       struct error *error)
{
    struct device *device = &ethdev->device;

    (void)error;
    if (device->mtu > TAP_MAX_MTU)
        device_notify(device,
                      "%s sends nothing over MTU %d, so longer frames are dropped and counted; "
                      "a veth given as 'interface' has no such limit",
                      devargs->name, TAP_MAX_MTU);
    ethdev->ignores_mtu = true;
    ethdev->tx_queues = device->rx_queues;
    device->ops.transmit = transmit_or_give_up;
    device->ops.stats = tap_stats;
    info->data_room = RTE_MAX(info->data_room, (uint32_t)RTE_MBUF_DEFAULT_DATAROOM);
    info->held_frames = device->rx_queues * rte_align32pow2(info->ring_frames);
    info->ring_frames = TAP_RING_FRAMES;
    info->ring_overflows = true;
    return 0;
}

static int prepare_vhost(struct ethdev *ethdev, struct devargs *devargs, struct device_info *info,
                         struct error *error)
{
    char path[DEVARGS_BYTES];

    (void)info, (void)error;
    devargs_default(devargs, "queues", ethdev->device.rx_queues);
    if (!devargs_number(devargs, "client", 0) && devargs_get(devargs, "iface", 0, path))
        remove_stale_socket(path);
    return 0;
}

static int open_virtio_user(struct ethdev *ethdev, struct devargs *devargs, struct error *error)
{
    struct device_info *info = &ethdev->device.info;

    /* The driver would wait for its peer inside the probe, with every other port unserved. */
    if (devargs_number(devargs, "server", 0))
        return error_set(error, ENOTSUP,
                         "with server=1, %s blocks until its peer connects; make the vhost end "
                         "the server",
                         devargs->name);
    devargs_default(devargs, "queues", ethdev->device.rx_queues);
    devargs_default(devargs, "queue_size", rte_align32pow2(info->ring_frames));
    info->ring_frames = (uint32_t)devargs_number(devargs, "queue_size", 0);
    return ethdev_attach(ethdev, devargs, error);
}

/* Drivers that copy each frame, or pass it on, and so need less of a buffer than a NIC does. */
static const struct copying_driver {
    const char *name;
    int (*prepare)(struct ethdev *, struct devargs *, struct device_info *, struct error *);
} copying_drivers[] = {
    {"pcap", prepare_pcap}, {"null", prepare_null},   {"ring", prepare_ring},
    {"tap", prepare_tap},   {"vhost", prepare_vhost},
};

static const struct copying_driver *find_copying(const struct devargs *devargs)
{
    for (size_t i = 0; i < ARRAY_SIZE(copying_drivers); i++)
        if (devargs_is(devargs, copying_drivers[i].name))
            return &copying_drivers[i];
    return NULL;
}

bool vdev_is_supported(const struct devargs *devargs)
{
    return find_copying(devargs) || devargs_is(devargs, "virtio_user");
}

static int vdev_open(struct device *device, struct devargs *devargs, struct error *error)
{
    const struct copying_driver *copying = find_copying(devargs);
    struct ethdev *ethdev = (struct ethdev *)device;
    struct device_info info = device->info;

    device->ops = ethdev_ops;
    if (!copying)
        return open_virtio_user(ethdev, devargs, error);

    int status = copying->prepare(ethdev, devargs, &info, error);
    if (status == 0)
        status = ethdev_attach(ethdev, devargs, error);
    describe_copying(device, &info);
    return status;
}

const struct device_driver vdev_driver = {sizeof(struct ethdev), vdev_open};
