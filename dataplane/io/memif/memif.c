/* memif ports. A queue's gate is open only while the driver has a ring behind it. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <rte_ethdev.h>

#include "dataplane/io/eal/eal.h"
#include "dataplane/io/eal/eal_log.h"
#include "dataplane/io/ethdev.h"
#include "dataplane/io/gate.h"
#include "dataplane/io/memif/memif_channel.h"
#include "dataplane/io/memif/queue_handles.h"

#define DEFAULT_SOCKET "/run/memif.sock"
#define SOCKET_BYTES sizeof(((struct sockaddr_un *)NULL)->sun_path)
#define SOCKET_MODE 0660
#define MIN_SLOT_BYTES 2048
#define MAX_LOG2_RING 14
#define SERVE_TICKS (500 * TICKS_PER_US)
#define RETRY_TICKS (20 * TICKS_PER_MS)
#define TX_GATE DEVICE_MAX_QUEUES

struct memif {
    struct ethdev ethdev;
    uint32_t slot_bytes; /* changes only while the gates are closed */
    struct gate gates[DEVICE_MAX_QUEUES + 1];
    struct queue_handles queue_handles;
    struct memif *next;
    char socket[SOCKET_BYTES];
    void *listener;                /* a server's: names the channels of its socket */
    struct memif_channel *channel; /* a server's once connected; a client's from its connect() */
    bool server;
    bool is_file; /* its socket is not abstract */
    bool connected;
    tick_t next_connect;
    struct error last_notice;
};

static struct memif *memifs;

/* Guards that list and the channels. Polling a link never waits for it. */
static pthread_mutex_t memifs_lock = PTHREAD_MUTEX_INITIALIZER;

/* A peer that keeps coming back with the same fault is reported once. */
static void notify_once(struct memif *memif, const struct error *text)
{
    if (strcmp(text->text, memif->last_notice.text) != 0)
        device_notify(&memif->ethdev.device, "%s", text->text);
    memif->last_notice = *text;
}

static void adopt_layout(struct memif *memif, const struct memif_layout *layout)
{
    struct device *device = &memif->ethdev.device;
    uint32_t frame_bytes = device->mtu + FRAME_OVERHEAD_BYTES;
    struct error text;

    memif->slot_bytes = (uint32_t)min_u64(memif_layout_slot_bytes(layout), UINT16_MAX);
    device->info.ring_frames = layout->ring_frames;
    if (memif->slot_bytes < frame_bytes) {
        error_set(&text, 0,
                  "the memif client's buffers hold %u bytes, so longer frames to it are dropped "
                  "and counted; give it bsize=%u",
                  memif->slot_bytes, RTE_ALIGN_CEIL(frame_bytes, CACHE_LINE));
        notify_once(memif, &text);
    }
}

static void open_gates(struct memif *memif)
{
    const struct memif_layout *layout = &memif->channel->layout;

    /* The driver would read a queue that the client did not ask for as a copy of the first. */
    for (unsigned queue = 0; queue < memif->ethdev.device.rx_queues; queue++)
        if (!memif->server || queue < layout->rings_to_server)
            gate_open(&memif->gates[queue]);
    if (!memif->server || layout->rings_to_client > 0)
        gate_open(&memif->gates[TX_GATE]);
}

static void before_message(struct memif_channel *channel)
{
    struct memif *memif = channel->owner;

    if (memif && memif->connected)
        gate_close_all(memif->gates, ARRAY_SIZE(memif->gates));
}

/* Only the driver knows which port a client asked for: it is the one whose link has come up. */
static void after_message(struct memif_channel *channel)
{
    for (struct memif *memif = memifs; memif; memif = memif->next) {
        if (!memif->connected && ethdev_ops.poll_link(&memif->ethdev.device)) {
            memif->connected = true;
            memif->channel = channel;
            channel->owner = memif;
            if (memif->server)
                adopt_layout(memif, &channel->layout);
        }
        if (memif->connected && memif->channel == channel)
            open_gates(memif);
    }
}

static void channel_closed(struct memif_channel *channel)
{
    struct memif *memif = channel->owner;
    struct error text;

    if (!memif)
        return;
    if (channel->untrusted) {
        error_set(&text, 0,
                  "the memif server at %s is not root, this user or in a group with it; for such a "
                  "peer, give both ends socket-abstract=no",
                  memif->socket);
        notify_once(memif, &text);
    } else if (!memif->connected && channel->disconnect_reason[0]) {
        error_set(&text, 0, "the memif server at %s refuses: %s", memif->socket,
                  channel->disconnect_reason);
        notify_once(memif, &text);
    }
    memif->connected = false;
    memif->channel = NULL;
}

/* Another server's backlog may be 1, and the driver's connect blocks while it is full. */
static bool socket_is_busy(const struct memif *memif)
{
    for (const struct memif *other = memifs; other; other = other->next)
        if (other->channel && !other->channel->has_received &&
            !strcmp(other->socket, memif->socket))
            return true;
    return false;
}

static void connect_to_server(struct memif *memif)
{
    if (socket_is_busy(memif))
        return;
    memif->next_connect = eal_now() + RETRY_TICKS;
    rte_eth_dev_stop(memif->ethdev.port);
    if (rte_eth_dev_start(memif->ethdev.port) < 0)
        return;
    memif->channel = memif_channel_take_new();
    if (memif->channel)
        memif->channel->owner = memif;
}

static bool memif_poll_link(struct device *device)
{
    static tick_t next_serve;
    struct memif *memif = (struct memif *)device;
    tick_t now = eal_now();

    if (pthread_mutex_trylock(&memifs_lock))
        return memif->connected;
    if (now >= next_serve) {
        next_serve = now + SERVE_TICKS;
        memif_channels_poll();
    }
    if (!memif->server && !memif->channel && now >= memif->next_connect)
        connect_to_server(memif);
    pthread_mutex_unlock(&memifs_lock);
    return memif->connected;
}

static int memif_start(struct device *device, struct rte_mempool *pool, struct error *error)
{
    struct memif *memif = (struct memif *)device;

    pthread_mutex_lock(&memifs_lock);
    queue_handles_watch(&memif->queue_handles);

    int status = memif->server ? ethdev_ops.start(device, pool, error)
                               : ethdev_configure(&memif->ethdev, pool, error);
    queue_handles_watch(NULL);
    if (status == 0)
        memif->next_connect = 0;
    pthread_mutex_unlock(&memifs_lock);
    return status;
}

static uint16_t memif_receive(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                              uint16_t count)
{
    struct memif *memif = (struct memif *)device;

    if (!gate_enter(&memif->gates[queue]))
        return 0;
    count = rte_eth_rx_burst(memif->ethdev.port, queue, frames, count);
    gate_leave(&memif->gates[queue]);
    return count;
}

/* The driver corrupts its ring with a frame that needs several slots, so none may reach it. */
static uint16_t transmit_fitting(struct memif *memif, struct rte_mbuf **frames, uint16_t count)
{
    uint16_t done = 0;

    for (;;) {
        uint16_t end = done;

        while (end < count && frames[end]->pkt_len <= memif->slot_bytes)
            end++;
        if (end > done) /* DPDK 24.11 reads the first frame even of an empty burst */
            done += rte_eth_tx_burst(memif->ethdev.port, 0, frames + done, end - done);
        if (done < end || done == count)
            return done;
        device_discard(&memif->ethdev.device, frames[done++]);
    }
}

static uint16_t memif_transmit(struct device *device, struct rte_mbuf **frames, uint16_t count)
{
    struct memif *memif = (struct memif *)device;

    if (!gate_enter(&memif->gates[TX_GATE]))
        return 0;
    count = transmit_fitting(memif, frames, count);
    gate_leave(&memif->gates[TX_GATE]);
    return count;
}

static struct memif *find_on_socket(const struct memif *memif)
{
    for (struct memif *other = memifs; other; other = other->next)
        if (other != memif && strcmp(other->socket, memif->socket) == 0)
            return other;
    return NULL;
}

static void memif_close(struct device *device)
{
    struct memif *memif = (struct memif *)device;
    struct memif **link = &memifs;

    pthread_mutex_lock(&memifs_lock);
    queue_handles_watch(&memif->queue_handles);
    ethdev_ops.close(device);
    queue_handles_watch(NULL);
    queue_handles_release(&memif->queue_handles);
    while (*link != memif)
        link = &(*link)->next;
    *link = memif->next;
    if (memif->listener && !find_on_socket(memif))
        memif_channels_drop(memif->listener);
    pthread_mutex_unlock(&memifs_lock);
}

static bool argument_has(const struct devargs *devargs, const char *key, const char *word)
{
    char value[DEVARGS_BYTES];

    return devargs_get(devargs, key, 0, value) && strstr(value, word);
}

static int read_socket(struct memif *memif, const struct devargs *devargs, struct error *error)
{
    char path[DEVARGS_BYTES] = DEFAULT_SOCKET;

    memif->is_file = argument_has(devargs, "socket-abstract", "no");
    devargs_get(devargs, "socket", 0, path);
    if (strlen(path) > SOCKET_BYTES - 2)
        return error_set(error, ENAMETOOLONG, "a memif socket's name has at most %zu characters",
                         SOCKET_BYTES - 2);
    if (memif->is_file && path[0] != '/')
        return error_set(error, EINVAL, "the memif socket '%s' needs an absolute path", path);
    memcpy(memif->socket, path, strlen(path));

    const struct memif *other = find_on_socket(memif);
    if (other && memif->server && !other->listener)
        return error_set(error, EINVAL, "it serves %s, so it must come before its client, port %s",
                         path, other->ethdev.device.name);
    memif->listener = other ? other->listener : NULL;
    if (memif->server && memif->is_file && !other)
        remove_stale_socket(path);
    return 0;
}

static int read_arguments(struct memif *memif, struct devargs *devargs, struct error *error)
{
    static const char *const keys[] = {"id",    "role", "socket", "socket-abstract", "bsize",
                                       "rsize", "mac",  "secret", "zero-copy",       NULL};
    struct device_info *info = &memif->ethdev.device.info;
    /* One unknown key makes the driver ignore them all. */
    int status = devargs_check_keys(devargs, keys, error);

    if (status < 0)
        return status;
    memif->server =
        argument_has(devargs, "role", "server") || argument_has(devargs, "role", "master");
    if (argument_has(devargs, "zero-copy", "yes"))
        return error_set(error, ENOTSUP, "zero-copy would show every port's frames to this peer");

    uint64_t log2_ring = min_u64(rte_log2_u64(max_u64(info->ring_frames, 2)), MAX_LOG2_RING);
    uint64_t slot_bytes = max_u64(info->data_room, MIN_SLOT_BYTES);
    devargs_default(devargs, "rsize", (uint32_t)log2_ring);
    devargs_default(devargs, "bsize", (uint32_t)RTE_ALIGN_CEIL(slot_bytes, CACHE_LINE));
    info->ring_frames = 1U << min_u64(devargs_number(devargs, "rsize", 0), MAX_LOG2_RING);
    memif->slot_bytes = (uint32_t)devargs_number(devargs, "bsize", 0);
    if (!memif->server && memif->slot_bytes < info->data_room)
        return error_set(error, EINVAL, "bsize=%u is too small for MTU %u, which needs %u",
                         memif->slot_bytes, memif->ethdev.device.mtu, info->data_room);
    /*
     * The client chooses the slot size, yet DPDK 24.11 copies a whole slot into one of our buffers
     * if the server's own bsize would fit there. So the server gets a bsize that never fits.
     */
    if (memif->server)
        devargs_override(devargs, "bsize", UINT16_MAX);
    return read_socket(memif, devargs, error);
}

/* The first server on a socket makes the driver listen. */
static int claim_listener(struct memif *memif, struct error *error)
{
    struct memif_channel *channel = memif_channel_take_new();

    if (channel)
        memif->listener = channel->socket = channel;
    if (memif->server && !memif->listener)
        return error_set(error, ENOTSUP, "this build cannot take over the memif driver's socket");
    if (channel && memif->is_file && chmod(memif->socket, SOCKET_MODE) < 0)
        return error_set(error, errno, "cannot set the mode of %s: %s", memif->socket,
                         strerror(errno));
    return 0;
}

static int open_locked(struct device *device, struct devargs *devargs, struct error *error)
{
    static const struct memif_hooks hooks = {before_message, after_message, channel_closed};
    struct memif *memif = (struct memif *)device;
    uint32_t data_room = device->info.data_room;

    device->ops = (struct device_ops){.receive = memif_receive,
                                      .transmit = memif_transmit,
                                      .start = memif_start,
                                      .poll_link = memif_poll_link,
                                      .stats = ethdev_ops.stats,
                                      .close = memif_close};
    memif->next = memifs;
    memifs = memif;
    memif->next_connect = TICK_NEVER;

    int status = memif_channels_prepare(&hooks);
    if (status < 0)
        return error_set(error, -status, "cannot serve memif sockets: %s", strerror(-status));
    status = read_arguments(memif, devargs, error);
    if (status < 0)
        return status;
    memif->ethdev.ignores_mtu = true;
    /* A server turns away a client that wants more receive queues than it can send to. */
    memif->ethdev.tx_queues = memif->server ? DEVICE_MAX_QUEUES : 1;

    uint32_t ring_frames = device->info.ring_frames;
    status = ethdev_attach(&memif->ethdev, devargs, error);
    device->info = (struct device_info){
        .driver = device->info.driver, .ring_frames = ring_frames, .data_room = data_room};
    return status < 0 ? status : claim_listener(memif, error);
}

static int memif_open(struct device *device, struct devargs *devargs, struct error *error)
{
    pthread_mutex_lock(&memifs_lock);

    int status = open_locked(device, devargs, error);
    pthread_mutex_unlock(&memifs_lock);
    return status;
}

const struct device_driver memif_driver = {sizeof(struct memif), memif_open};
