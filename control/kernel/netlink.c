/* Reads netlink notifications and dumps into the kernel cache. */
#include "control/kernel/netlink.h"

#include <errno.h>

#include <libmnl/libmnl.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

#define SOCKET_BYTES (8 << 20)
#define DATAGRAM_BYTES 32768 /* the most that a dump puts in one */
#define MESSAGES_PER_CALL 2000

/* Between rounds of dumps, as a multiple of how long the last one took. */
#define HOLDOFF_FACTOR 2

static int open_sockets(void *argument)
{
    struct netlink *netlink = argument;
    int groups[] = {RTNLGRP_LINK,        RTNLGRP_NEIGH,      RTNLGRP_IPV4_IFADDR,
                    RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,
                    RTNLGRP_NEXTHOP};
    int bytes = SOCKET_BYTES;

    netlink->events = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    netlink->requests = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!netlink->events || !netlink->requests ||
        mnl_socket_bind(netlink->events, 0, MNL_SOCKET_AUTOPID) ||
        mnl_socket_bind(netlink->requests, 0, MNL_SOCKET_AUTOPID))
        return -errno;

    /* A small buffer only makes for more dumps. */
    int fd = mnl_socket_get_fd(netlink->events);
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)))
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
    /* For the filter in request_dump, which Linux before 4.20 ignores. */
    mnl_socket_setsockopt(netlink->events, NETLINK_GET_STRICT_CHK, &(int){1}, sizeof(int));
    for (int *group = groups; group < groups + ARRAY_SIZE(groups); group++)
        if (mnl_socket_setsockopt(netlink->events, NETLINK_ADD_MEMBERSHIP, group, sizeof(*group)) &&
            *group != RTNLGRP_NEXTHOP) /* Linux 5.3 */
            return -errno;
    return 0;
}

int netlink_open(struct netlink *netlink, const struct netns *netns)
{
    *netlink = (struct netlink){.dumping = KERNEL_TABLES, .cache.needs_resync = true};
    return netns_run(netns, open_sockets, netlink);
}

void netlink_close(struct netlink *netlink)
{
    if (netlink->events)
        mnl_socket_close(netlink->events);
    if (netlink->requests)
        mnl_socket_close(netlink->requests);
    netlink->events = netlink->requests = NULL;
    kernel_cache_release(&netlink->cache);
}

/*
 * Links are dumped first. That dump waits for the kernel's RTNL lock, and so for the unnotified
 * route removals that follow the message which caused the resync.
 */
static void request_dump(struct netlink *netlink)
{
    static const struct {
        uint16_t type;
        size_t header_bytes;
    } requests[KERNEL_TABLES] = {
        [KERNEL_LINKS] = {RTM_GETLINK, sizeof(struct ifinfomsg)},
        [KERNEL_ADDRESSES] = {RTM_GETADDR, sizeof(struct ifaddrmsg)},
        [KERNEL_NEXTHOPS] = {RTM_GETNEXTHOP, sizeof(struct nhmsg)},
        [KERNEL_ROUTES] = {RTM_GETROUTE, sizeof(struct rtmsg)},
        [KERNEL_NEIGHBORS] = {RTM_GETNEIGH, sizeof(struct ndmsg)},
    };
    _Alignas(struct nlmsghdr) char buffer[64];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

    request->nlmsg_type = requests[netlink->dumping].type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    request->nlmsg_seq = netlink->dump_sequence = ++netlink->sequence | 1U << 31;
    void *header = mnl_nlmsg_put_extra_header(request, requests[netlink->dumping].header_bytes);

    /* To dump its local table, Linux would walk all of the main one's routes in one call. */
    if (netlink->dumping == KERNEL_ROUTES)
        ((struct rtmsg *)header)->rtm_table = RT_TABLE_MAIN;
    kernel_cache_begin_dump(&netlink->cache, netlink->dumping);
    /* Advance_dumps sees a failure. */
    mnl_socket_sendto(netlink->events, request, request->nlmsg_len);
}

static void end_dump(struct netlink *netlink, int status, tick_t now)
{
    if (!status)
        kernel_cache_end_dump(&netlink->cache, netlink->dumping);
    else if (status != -EOPNOTSUPP)
        netlink->cache.needs_resync = true;
    netlink->dump_sequence = 0;
    if (++netlink->dumping < KERNEL_TABLES)
        return;
    netlink->resyncs++;
    netlink->holdoff_until = now + HOLDOFF_FACTOR * sub_floor(now, netlink->began_at);
}

static unsigned read_datagram(struct netlink *netlink, const struct nlmsghdr *message, int length,
                              tick_t now)
{
    unsigned count = 0;

    for (; mnl_nlmsg_ok(message, length); message = mnl_nlmsg_next(message, &length), count++) {
        bool dumped = netlink->dump_sequence && message->nlmsg_seq == netlink->dump_sequence &&
                      message->nlmsg_pid == mnl_socket_get_portid(netlink->events);

        if (message->nlmsg_type >= NLMSG_MIN_TYPE)
            kernel_cache_update(&netlink->cache, message, dumped, now);
        else if (dumped && message->nlmsg_type != NLMSG_NOOP) /* NLMSG_DONE or NLMSG_ERROR */
            end_dump(netlink, *(const int *)mnl_nlmsg_get_payload(message), now);
    }
    return count;
}

/*
 * Starts the next dump. The socket must be drained, so that no older notification is taken for
 * newer than the dump.
 */
static bool advance_dumps(struct netlink *netlink, tick_t now)
{
    if (netlink->dump_sequence) /* drained in mid-dump, so the dump has failed */
        end_dump(netlink, -EIO, now);
    if (netlink->dumping == KERNEL_TABLES) {
        if (!netlink->cache.needs_resync || now < netlink->holdoff_until)
            return false;
        netlink->cache.needs_resync = false;
        netlink->dumping = 0;
        netlink->began_at = now;
    }
    request_dump(netlink);
    return true;
}

bool netlink_poll(struct netlink *netlink, tick_t now)
{
    _Alignas(struct nlmsghdr) char buffer[DATAGRAM_BYTES];

    if (netlink->is_paused)
        return false;
    for (unsigned count = 0; count < MESSAGES_PER_CALL; count++) {
        if (kernel_cache_sweep(&netlink->cache, now))
            return true;

        ssize_t length = mnl_socket_recvfrom(netlink->events, buffer, sizeof(buffer));

        if (length >= 0) {
            count += read_datagram(netlink, (struct nlmsghdr *)buffer, (int)length, now);
        } else if (errno != EAGAIN) {
            netlink->overruns++;
            kernel_cache_overrun(&netlink->cache);
        } else {
            return advance_dumps(netlink, now);
        }
    }
    return true;
}
