/* For rte_intr_fd_get, the only way to the descriptor in a handle. */
#define ALLOW_INTERNAL_API
#define ALLOW_EXPERIMENTAL_API

#include "dataplane/io/memif/memif_channel.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include "dataplane/io/memif/peer.h"
#include "lib/util.h"

#define MAX_CHANNELS 256
#define MAX_TRACKED_REGIONS 4

/* From version 2.0 of the memif protocol, which is in the host's byte order. */
#define MESSAGE_BYTES 128
#define RING_HEADER_BYTES 128
#define DESCRIPTOR_BYTES 16
#define RING_TO_SERVER 1
enum {
    MESSAGE_ADD_REGION = 4,
    MESSAGE_ADD_RING = 5,
    MESSAGE_DISCONNECT = 8
};

struct __attribute__((packed)) message {
    uint16_t type;
    union {
        struct __attribute__((packed)) {
            uint16_t index;
            uint64_t bytes;
        } region;
        struct __attribute__((packed)) {
            uint16_t flags, index, region;
            uint32_t offset;
            uint8_t log2_frames;
        } ring;
        struct __attribute__((packed)) {
            uint32_t code;
            char reason[96];
        } disconnect;
        char whole[MESSAGE_BYTES - sizeof(uint16_t)];
    };
};

/* A descriptor that the driver may close without telling us. */
struct tracked_fd {
    int fd;
    struct stat identity;
};

struct channel {
    struct memif_channel public;
    int fd;
    bool listens;
    uint64_t arrival;            /* counts accepted channels from 1; 0 for the others */
    rte_intr_callback_fn handle; /* null in a free entry */
    void *argument;
    const struct rte_intr_handle *intr_handle;
    rte_intr_unregister_callback_fn release; /* set when the handler asks to end its channel */
    struct tracked_fd regions[MAX_TRACKED_REGIONS];
    unsigned region_count;
};

static struct channel channels[MAX_CHANNELS];
static struct channel *running, *newest;
static struct memif_hooks hooks;
static struct tracked_fd accepted; /* by the listener that is running */
static uint64_t arrivals;
static int disconnected_fd = -1; /* always readable, and never yields a message */

static bool belongs_to_memif(rte_intr_callback_fn handle)
{
    Dl_info symbol;

    return dladdr((void *)handle, &symbol) && strstr(symbol.dli_fname, "librte_net_memif");
}

static struct channel *find(rte_intr_callback_fn handle, const void *argument)
{
    for (struct channel *channel = channels; channel < channels + MAX_CHANNELS; channel++)
        if (channel->handle == handle && channel->argument == argument)
            return channel;
    return NULL;
}

static bool track_fd(struct tracked_fd *tracked, int fd)
{
    tracked->fd = fd;
    return fstat(fd, &tracked->identity) == 0;
}

static bool is_still_open(const struct tracked_fd *tracked)
{
    struct stat now;

    return fstat(tracked->fd, &now) == 0 && now.st_ino == tracked->identity.st_ino &&
           now.st_dev == tracked->identity.st_dev;
}

/* The driver closes only regions that it mapped, so a client that dies sooner would leak them. */
static void close_leaked_regions(const struct channel *channel)
{
    for (unsigned i = 0; i < channel->region_count; i++)
        if (is_still_open(&channel->regions[i]))
            close(channel->regions[i].fd);
}

/* Hangs up, and discards what the peer has sent. The driver's next read fails, and it cleans up. */
static void disconnect(const struct channel *channel)
{
    dup3(disconnected_fd, channel->fd, O_CLOEXEC);
}

/* An untrusted client gets the reason before the driver's hello, and is disconnected after it. */
static void check_peer(struct channel *channel)
{
    static const struct message refusal = {
        .type = MESSAGE_DISCONNECT,
        .disconnect.reason = "it takes only root, its own user and members of its group",
    };

    channel->public.untrusted = !peer_is_trusted(channel->fd, !channel->arrival);
    if (channel->public.untrusted && channel->arrival)
        send(channel->fd, &refusal, sizeof(refusal), MSG_NOSIGNAL);
    else if (channel->public.untrusted)
        disconnect(channel);
}

static void free_channel(struct channel *channel)
{
    if (hooks.closed)
        hooks.closed(&channel->public);
    if (newest == channel)
        newest = NULL;
    *channel = (struct channel){0};
}

int rte_intr_callback_register(const struct rte_intr_handle *intr_handle, rte_intr_callback_fn cb,
                               void *cb_arg)
{
    if (!belongs_to_memif(cb)) {
        __typeof__(rte_intr_callback_register) *real = dlsym(RTLD_NEXT, __func__);
        return real(intr_handle, cb, cb_arg);
    }

    struct channel *channel = find(NULL, NULL);
    if (!channel)
        return -ENOSPC;
    *channel = (struct channel){
        .public.socket = running ? running->public.socket : NULL,
        .fd = rte_intr_fd_get(intr_handle),
        .handle = cb,
        .argument = cb_arg,
        .intr_handle = intr_handle,
    };
    fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    fcntl(channel->fd, F_SETFD, FD_CLOEXEC);
    /* Only a listener accepts this. The driver's backlog of 1 would make clients block. */
    channel->listens = listen(channel->fd, SOMAXCONN) == 0;
    newest = running ? NULL : channel;
    if (running) {
        channel->arrival = ++arrivals;
        track_fd(&accepted, channel->fd);
    }
    if (!channel->listens)
        check_peer(channel);
    return 0;
}

int rte_intr_callback_unregister(const struct rte_intr_handle *intr_handle, rte_intr_callback_fn cb,
                                 void *cb_arg)
{
    if (!belongs_to_memif(cb)) {
        __typeof__(rte_intr_callback_unregister) *real = dlsym(RTLD_NEXT, __func__);
        return real(intr_handle, cb, cb_arg);
    }

    struct channel *channel = find(cb, cb_arg);
    if (!channel)
        return -ENOENT;
    if (channel == running)
        return -EAGAIN;
    free_channel(channel);
    return 1;
}

int rte_intr_callback_unregister_pending(const struct rte_intr_handle *intr_handle,
                                         rte_intr_callback_fn cb_fn, void *cb_arg,
                                         rte_intr_unregister_callback_fn ucb_fn)
{
    if (!belongs_to_memif(cb_fn)) {
        __typeof__(rte_intr_callback_unregister_pending) *real = dlsym(RTLD_NEXT, __func__);
        return real(intr_handle, cb_fn, cb_arg, ucb_fn);
    }

    struct channel *channel = find(cb_fn, cb_arg);
    if (!channel)
        return -ENOENT;
    channel->release = ucb_fn;
    return 1;
}

/* Reads the next message and leaves it queued. Returns a copy of its descriptor, or -1. */
static int peek(int fd, struct message *message)
{
    _Alignas(
        struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    struct iovec data = {message, sizeof(*message)};
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};
    int passed = -1;

    if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT) <= 0)
        return -1;
    for (struct cmsghdr *item = CMSG_FIRSTHDR(&header); item; item = CMSG_NXTHDR(&header, item))
        if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_RIGHTS)
            memcpy(&passed, CMSG_DATA(item), sizeof(passed));
    return passed;
}

/* The driver's copy of the descriptor gets the number that ours had. */
static void track_region(struct channel *channel, int fd)
{
    if (fd >= 0 && channel->region_count < MAX_TRACKED_REGIONS)
        channel->region_count += track_fd(&channel->regions[channel->region_count], fd);
}

/* The driver does not expose the ring layout that a client chose, so peek at each message. */
static void peek_message(struct channel *channel)
{
    struct memif_layout *layout = &channel->public.layout;
    struct message message = {0};
    int passed = peek(channel->fd, &message);

    channel->public.has_received = true;
    if (message.type == MESSAGE_ADD_REGION) {
        layout->region_bytes += message.region.bytes;
        track_region(channel, passed);
    } else if (message.type == MESSAGE_ADD_RING) {
        layout->rings_to_server += (message.ring.flags & RING_TO_SERVER) != 0;
        layout->rings_to_client += (message.ring.flags & RING_TO_SERVER) == 0;
        layout->ring_frames = 1U << min_u64(message.ring.log2_frames, 16);
        layout->slots += layout->ring_frames;
    } else if (message.type == MESSAGE_DISCONNECT) {
        memcpy(channel->public.disconnect_reason, message.disconnect.reason,
               sizeof(message.disconnect.reason));
    }
    if (passed >= 0)
        close(passed);
}

static void run_handler(struct channel *channel)
{
    assert(!running);
    running = channel;
    channel->handle(channel->argument);
    running = NULL;
}

/*
 * Disconnects the oldest client that has sent nothing, so that silent ones cannot fill the table.
 */
static void evict_silent_client(void)
{
    const struct channel *oldest = NULL;

    for (const struct channel *channel = channels; channel < channels + MAX_CHANNELS; channel++)
        if (channel->arrival && !channel->public.has_received &&
            (!oldest || channel->arrival < oldest->arrival))
            oldest = channel;
    if (oldest)
        disconnect(oldest);
}

static void accept_client(struct channel *listener)
{
    struct channel *client = find(NULL, NULL);

    /* The driver mishandles a refused registration, so a client waits for a free entry. */
    if (!client) {
        evict_silent_client();
        return;
    }
    run_handler(listener);
    /* If its hello fails, the driver frees the channel and leaves the handler registered. */
    if (client->handle && !is_still_open(&accepted))
        free_channel(client);
    else if (client->public.untrusted)
        disconnect(client);
}

static void serve(struct channel *channel)
{
    peek_message(channel);
    hooks.before(&channel->public);
    run_handler(channel);
    if (channel->release) {
        channel->release((struct rte_intr_handle *)channel->intr_handle, channel->argument);
        close_leaked_regions(channel);
        free_channel(channel);
    } else {
        hooks.after(&channel->public);
    }
}

void memif_channels_poll(void)
{
    struct pollfd fds[MAX_CHANNELS];
    struct channel *polled[MAX_CHANNELS];
    nfds_t count = 0;

    for (struct channel *channel = channels; channel < channels + MAX_CHANNELS; channel++) {
        if (channel->handle) {
            fds[count] = (struct pollfd){.fd = channel->fd, .events = POLLIN};
            polled[count++] = channel;
        }
    }
    if (poll(fds, count, 0) <= 0)
        return;
    for (nfds_t i = 0; i < count; i++)
        if (fds[i].revents && polled[i]->handle)
            (polled[i]->listens ? accept_client : serve)(polled[i]);
}

int memif_channels_prepare(const struct memif_hooks *new_hooks)
{
    hooks = *new_hooks;
    if (disconnected_fd < 0)
        disconnected_fd = eventfd(1, EFD_CLOEXEC);
    return disconnected_fd < 0 ? -errno : 0;
}

struct memif_channel *memif_channel_take_new(void)
{
    struct channel *channel = newest;

    newest = NULL;
    return channel ? &channel->public : NULL;
}

void memif_channels_drop(const void *socket)
{
    for (struct channel *channel = channels; channel < channels + MAX_CHANNELS; channel++) {
        if (channel->handle && channel->public.socket == socket) {
            close(channel->fd);
            free_channel(channel);
        }
    }
}

uint64_t memif_layout_slot_bytes(const struct memif_layout *layout)
{
    uint64_t rings = layout->rings_to_server + layout->rings_to_client;
    uint64_t slot_bytes = sub_floor(layout->region_bytes, rings * RING_HEADER_BYTES);

    return layout->slots ? sub_floor(slot_bytes / layout->slots, DESCRIPTOR_BYTES) : 0;
}
