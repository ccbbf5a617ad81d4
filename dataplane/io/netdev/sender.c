#include "dataplane/io/netdev/sender.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/if_packet.h>
#include <linux/pkt_sched.h>
#include <linux/sockios.h>

#include "dataplane/io/eal/eal.h"

#define SEND_BATCH 32

/*
 * Linux charges a frame to its socket until the driver frees it, which interrupt moderation delays
 * by up to a few hundred microseconds. A shorter backlog would leave the link idle.
 */
#define BACKLOG_TICKS (500 * TICKS_PER_US)
#define MAX_BACKLOG_BYTES (208 * UINT64_C(1024)) /* Linux's default send buffer */
#define MIN_BACKLOG_FRAMES 2

/* Whether the qdisc or the driver still holds a frame that this socket sent. */
static bool has_backlog(int fd)
{
    int bytes = 0;

    return ioctl(fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

static int set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof(value));
}

/* Sends the leading frames and frees them. Returns how many, or a negative errno for the first. */
static int send_batch(struct device *device, int fd, struct rte_mbuf **frames, unsigned count)
{
    struct mmsghdr messages[SEND_BATCH];
    struct iovec data[SEND_BATCH];
    unsigned ready = 0;

    for (; ready < count && ready < SEND_BATCH && frames[ready]->nb_segs == 1; ready++) {
        data[ready] =
            (struct iovec){rte_pktmbuf_mtod(frames[ready], void *), frames[ready]->data_len};
        messages[ready] = (struct mmsghdr){.msg_hdr = {.msg_iov = &data[ready], .msg_iovlen = 1}};
    }
    if (ready == 0)
        return -EMSGSIZE;

    int sent = sendmmsg(fd, messages, ready, MSG_DONTWAIT);
    if (sent < 0)
        return -errno;
    for (int i = 0; i < sent; i++)
        refusals_note_taken(&device->refusals, frames[i]->pkt_len);
    rte_pktmbuf_free_bulk(frames, (unsigned)sent);
    return sent;
}

/* The frame is longer than the interface's MTU allows, or shorter than an Ethernet header. */
static bool is_bad_length(int result)
{
    return result == -EMSGSIZE || result == -EINVAL;
}

/* As send_batch, for frames of which the first has just been refused. 0 if it is to wait. */
static NOINLINE int send_refused(struct linux_sender *sender, int result, struct rte_mbuf **frames,
                                 unsigned count)
{
    struct device *device = sender->device;

    if (!is_bad_length(result)) {
        /* A tap's queue is charged to no socket, and drains whenever its reader comes back. */
        if (result == -EAGAIN || (sender->is_tap && result == -ENOBUFS) ||
            has_backlog(sender->data_fd))
            return 0;
        /* The backlog that left no room for it may have drained since. */
        result = send_batch(device, sender->data_fd, frames, count);
        if (result > 0)
            return result;
        if (!refusals_give_up(&device->refusals, frames[0]->pkt_len, eal_now()))
            return 0;
    }
    device_discard(device, frames[0]);
    return 1;
}

static uint16_t send_data(struct linux_sender *sender, struct rte_mbuf **frames, uint16_t count)
{
    uint16_t done = 0;

    while (done < count) {
        int sent = send_batch(sender->device, sender->data_fd, frames + done, count - done);

        if (UNLIKELY(sent < 0))
            sent = send_refused(sender, sent, frames + done, count - done);
        if (sent == 0)
            break;
        done += sent;
    }
    return done;
}

static void route_pfc(struct linux_sender *sender, bool skips_qdisc)
{
    if (skips_qdisc != sender->pfc_skips_qdisc &&
        set_option(sender->pfc_fd, SOL_PACKET, PACKET_QDISC_BYPASS, skips_qdisc) == 0)
        sender->pfc_skips_qdisc = skips_qdisc;
}

/*
 * A PFC frame has a send buffer of its own, and skips the qdisc if data may be waiting there. It
 * does so only then, since tcpdump does not see it, and never past an earlier PFC frame.
 */
static uint16_t send_pfc(struct linux_sender *sender, struct rte_mbuf **frames, uint16_t count)
{
    if (!has_backlog(sender->pfc_fd))
        route_pfc(sender, sender->is_tap || has_backlog(sender->data_fd));

    int sent = send_batch(sender->device, sender->pfc_fd, frames, count);
    if (sent < 0 && !sender->is_tap && (sender->pfc_skips_qdisc || !has_backlog(sender->pfc_fd))) {
        /* A stopped driver refuses what a qdisc would keep, and a full qdisc what a driver takes.
         */
        route_pfc(sender, !sender->pfc_skips_qdisc);
        sent = send_batch(sender->device, sender->pfc_fd, frames, count);
    }
    return sent < 0 ? 0 : (uint16_t)sent;
}

uint16_t sender_transmit(struct linux_sender *sender, unsigned priority, struct rte_mbuf **frames,
                         uint16_t count)
{
    return UNLIKELY(priority == DEVICE_CONTROL) ? send_pfc(sender, frames, count)
                                                : send_data(sender, frames, count);
}

void sender_set_speed(struct linux_sender *sender, uint64_t speed_bps)
{
    if (speed_bps == sender->speed_bps)
        return;
    sender->speed_bps = speed_bps;

    uint64_t bytes = min_u64(bytes_in(BACKLOG_TICKS, speed_bps), MAX_BACKLOG_BYTES);
    bytes = max_u64(bytes, MIN_BACKLOG_FRAMES * (uint64_t)mtu_frame_bytes(sender->device->mtu));

    /* Linux doubles the figure. It charges a frame more than its length, so this errs low. */
    set_option(sender->data_fd, SOL_SOCKET, SO_SNDBUF, (int)(bytes / 2));
}

/* A socket that is bound to protocol 0 receives nothing. Returns -1 and sets errno on failure. */
static int open_socket(int *fd, const struct linux_link *link)
{
    struct sockaddr_ll address = {.sll_family = AF_PACKET, .sll_ifindex = (int)link->index};

    *fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    return *fd < 0 ? -1 : bind(*fd, (struct sockaddr *)&address, sizeof(address));
}

int sender_open(struct linux_sender *sender, struct device *device, const struct linux_link *link,
                struct error *error)
{
    *sender =
        (struct linux_sender){.device = device, .pfc_fd = -1, .is_tap = link->kind == LINK_TAP};

    /* A full tap drops a frame. Behind a qdisc, the frame's sender would not be told. */
    if (open_socket(&sender->data_fd, link) < 0 || open_socket(&sender->pfc_fd, link) < 0 ||
        set_option(sender->data_fd, SOL_PACKET, PACKET_QDISC_BYPASS, sender->is_tap) < 0)
        return error_set(error, errno, "cannot send on %s: %s", link->name, strerror(errno));
    /* With DCB or mqprio, this is a queue that the peer's pauses do not stop. */
    set_option(sender->pfc_fd, SOL_SOCKET, SO_PRIORITY, TC_PRIO_CONTROL);
    return 0;
}

void sender_close(struct linux_sender *sender)
{
    if (sender->device && sender->data_fd >= 0)
        close(sender->data_fd);
    if (sender->device && sender->pfc_fd >= 0)
        close(sender->pfc_fd);
}
