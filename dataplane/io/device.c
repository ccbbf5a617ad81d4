#include "dataplane/io/device.h"

#include <assert.h>
#include <errno.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/io/driver.h"
#include "dataplane/io/eal/eal_state.h"
#include "dataplane/io/xdp/xdp_passthrough.h"
#include "dataplane/io/xdp/xdp_socket.h"

#define MIN_MTU 68
#define MAX_MTU 9216

static struct device *open_devices;

static uint16_t receive_nothing(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                                uint16_t count)
{
    (void)device;
    (void)queue;
    (void)frames;
    (void)count;
    return 0;
}

static uint16_t transmit_nothing(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    return receive_nothing(device, 0, frames, count);
}

struct device *const no_device = &(struct device){
    .ops = {.receive = receive_nothing, .transmit = transmit_nothing},
    .info = {.driver = "none", .node = -1},
};

void device_notify(const struct device *device, const char *format, ...)
{
    struct error remark;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(remark.text, sizeof(remark.text), format, arguments);
    va_end(arguments);
    notify(&device->notifier, "port %s: %s", device->name, remark.text);
}

static int name_interface(struct devargs *devargs, const char *interface, struct error *error)
{
    if (strlen(interface) >= sizeof(devargs->name))
        return error_set(error, ENODEV, "there is no interface '%s'", interface);
    snprintf(devargs->name, sizeof(devargs->name), "%s", interface);
    return 0;
}

/* Takes a device's arguments from the user's --vdev, if that is where they are. */
static int parse_device(struct devargs *devargs, const char *text, struct error *error)
{
    int status = devargs_parse(devargs, text, error);
    const char *vdev = status == 0 ? eal_user_vdev(devargs->name) : NULL;

    if (!vdev)
        return status;
    if (strchr(devargs->text, ','))
        return error_set(error, EINVAL, "eal has a --vdev for %s, so give only its name here",
                         devargs->name);
    return devargs_parse(devargs, vdev, error);
}

static const struct device_driver *driver_for(const struct devargs *devargs)
{
    if (devargs_is(devargs, "af_packet"))
        return &af_packet_driver;
    if (devargs_is(devargs, "af_xdp"))
        return &xdp_driver;
    if (devargs_is(devargs, "memif"))
        return &memif_driver;
    return vdev_is_supported(devargs) ? &vdev_driver : &nic_driver;
}

/* Chooses the driver. For a Linux interface, `devargs->name` is the interface. */
static int resolve(const struct device_spec *spec, struct devargs *devargs,
                   const struct device_driver **driver, struct error *error)
{
    char interface[DEVARGS_BYTES];

    *driver = spec->xdp ? &xdp_driver : &af_packet_driver;
    if (spec->interface)
        return name_interface(devargs, spec->interface, error);
    if (!spec->device)
        return error_set(error, EINVAL, "it has neither an interface nor a device");

    int status = parse_device(devargs, spec->device, error);
    if (status < 0)
        return status;
    *driver = driver_for(devargs);
    if (*driver != &af_packet_driver && *driver != &xdp_driver)
        return 0;
    if (!devargs_get(devargs, "iface", 0, interface))
        return error_set(error, EINVAL, "%s needs iface=INTERFACE", devargs->name);
    return name_interface(devargs, interface, error);
}

bool device_is_missing(const struct device_spec *spec)
{
    const struct device_driver *driver;
    struct devargs devargs = {0};

    return resolve(spec, &devargs, &driver, &(struct error){0}) == 0 &&
           (driver == &af_packet_driver || driver == &xdp_driver) && !if_nametoindex(devargs.name);
}

static const struct device *find_open(const char *identity)
{
    const struct device *device = open_devices;

    while (device && strcmp(device->identity, identity) != 0)
        device = device->next;
    return device;
}

bool device_is_open(const struct device_spec *spec)
{
    const struct device_driver *driver;
    struct devargs devargs = {0};
    struct error ignored;

    return resolve(spec, &devargs, &driver, &ignored) == 0 && find_open(devargs.name);
}

int device_check(const struct device_spec *spec, const char **key, struct error *error)
{
    const struct device_driver *driver = NULL;
    struct devargs devargs = {0};
    struct xdp_passthrough passthrough;

    *key = spec->interface ? "interface" : "device";
    if (resolve(spec, &devargs, &driver, error) < 0)
        return -EINVAL;

    bool xdp = driver == &xdp_driver;
    *key = "pfc_obey";
    if (spec->flow_ctrl.nic_obeys && driver != &nic_driver)
        return error_set(error, EINVAL,
                         "pfc_obey = nic needs a NIC that is given as a device; use software");
    *key = "driver";
    if (spec->xdp && !xdp)
        return error_set(error, EINVAL, "driver = xdp is for an interface, not a device");
    *key = "mtu";
    if (xdp && spec->mtu > XDP_MAX_MTU)
        return error_set(error, EINVAL,
                         "AF_XDP keeps a frame in one page, so it carries an MTU of at most %d, "
                         "not %u: enough for RoCE's path MTU of 2048, but not for 4096. Lower "
                         "mtu, or use driver = packet",
                         XDP_MAX_MTU, spec->mtu);
    *key = "kernel";
    if (spec->kernel && !xdp)
        return error_set(error, EINVAL, "kernel needs an interface with driver = xdp");
    return xdp_passthrough_parse(&passthrough, spec->kernel, error);
}

static int check(const struct device_spec *spec, const char *identity, struct error *error)
{
    const struct device *user = find_open(identity);
    const char *key;

    if (spec->mtu < MIN_MTU || spec->mtu > MAX_MTU)
        return error_set(error, EINVAL, "MTU %u is outside %d-%d", spec->mtu, MIN_MTU, MAX_MTU);
    if (spec->rx_queues < 1 || spec->rx_queues > DEVICE_MAX_QUEUES)
        return error_set(error, EINVAL, "a port has 1 to %d receive queues", DEVICE_MAX_QUEUES);
    if (spec->ring_frames < 1)
        return error_set(error, EINVAL, "a ring holds at least one frame");
    if (user)
        return error_set(error, EBUSY, "port %s already uses %s", user->name, identity);
    return device_check(spec, &key, error);
}

static int open_device(const struct device_spec *spec, const struct notifier *notifier,
                       struct device **result, struct error *error)
{
    struct devargs devargs = {0};
    const struct device_driver *driver;
    int status = resolve(spec, &devargs, &driver, error);

    if (status < 0 || (status = check(spec, devargs.name, error)) < 0)
        return status;

    size_t bytes = RTE_ALIGN_CEIL(driver->device_bytes, CACHE_LINE);
    struct device *device = aligned_alloc(CACHE_LINE, bytes);
    if (!device)
        return error_no_memory(error);
    memset(device, 0, bytes);
    snprintf(device->name, sizeof(device->name), "%s", spec->name);
    memcpy(device->identity, devargs.name, sizeof(device->identity));
    if (notifier)
        device->notifier = *notifier;
    device->mtu = spec->mtu;
    device->rx_queues = spec->rx_queues;
    device->info.node = -1;
    device->info.ring_frames = spec->ring_frames;
    device->info.data_room = spec->mtu + FRAME_OVERHEAD_BYTES;
    device->next = open_devices;
    open_devices = device;

    device->spec = spec;
    status = driver->open(device, &devargs, error);
    assert(device->ops.close); /* a driver sets its ops before anything can fail */
    device->spec = NULL;
    device->info.mtu = spec->mtu;
    if (status < 0)
        device_close(device);
    else
        *result = device;
    return status;
}

int device_open(const struct device_spec *spec, const struct notifier *notifier,
                struct device **device, struct error *error)
{
    int status = open_device(spec, notifier, device, error);

    if (status < 0)
        error_prefix(error, "port %s", spec->name);
    return status;
}

const struct device_info *device_info(const struct device *device)
{
    return &device->info;
}

int device_start(struct device *device, struct rte_mempool *pool, struct error *error)
{
    uint32_t room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
    int status;

    if (room < device->info.data_room)
        status = error_set(error, EINVAL, "it needs buffers of %u bytes, and the pool's have %u",
                           device->info.data_room, room);
    else
        status = device->ops.start(device, pool, error);
    if (status < 0)
        error_prefix(error, "port %s", device->name);
    return status;
}

bool device_poll_link(struct device *device)
{
    return device != no_device && device->ops.poll_link(device);
}

bool device_is_gone(const struct device *device)
{
    return device->ops.is_gone && device->ops.is_gone(device);
}

void device_set_speed(struct device *device, uint64_t speed_bps)
{
    if (device->ops.set_speed)
        device->ops.set_speed(device, speed_bps);
}

void device_stats(struct device *device, struct device_stats *stats)
{
    *stats = (struct device_stats){.tx_errors = atomic_load(&device->tx_errors)};
    if (device != no_device)
        device->ops.stats(device, stats);
}

void device_stats_add_since(struct device_stats *total, const struct device_stats *now,
                            const struct device_stats *before)
{
    for (size_t i = 0; i < sizeof(*total) / sizeof(uint64_t); i++)
        ((uint64_t *)total)[i] +=
            sub_floor(((const uint64_t *)now)[i], ((const uint64_t *)before)[i]);
}

int devices_node(void)
{
    unsigned counts[RTE_MAX_NUMA_NODES] = {0};
    int best = -1;

    for (const struct device *device = open_devices; device; device = device->next) {
        int node = device->info.node;

        if (node < 0 || node >= RTE_MAX_NUMA_NODES)
            continue;
        counts[node]++;
        if (best < 0 || counts[node] >= counts[best])
            best = node;
    }
    return best;
}

void device_close(struct device *device)
{
    struct device **link = &open_devices;

    if (!device || device == no_device)
        return;
    device->ops.close(device);
    while (*link != device)
        link = &(*link)->next;
    *link = device->next;
    free(device);
}

uint16_t device_rx_burst(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                         uint16_t count)
{
    return device->ops.receive(device, queue, frames, count);
}

uint16_t device_tx_burst(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    return device->ops.transmit(device, frames, count);
}

uint16_t device_tx_burst_by_priority(struct device *device, unsigned priority,
                                     struct rte_mbuf **frames, uint16_t count)
{
    if (device->ops.transmit_by_priority)
        return device->ops.transmit_by_priority(device, priority, frames, count);
    return device->ops.transmit(device, frames, count);
}
