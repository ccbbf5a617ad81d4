/* Netlink requests that change the kernel's links, addresses, neighbours and routes. */
#include "control/kernel/netlink.h"

#include <errno.h>
#include <net/if.h>

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#define SET (NLM_F_CREATE | NLM_F_REPLACE)

struct netlink_request {
    _Alignas(struct nlmsghdr) char bytes[8192];
    struct nlmsghdr *message;
};

/* Returns the fixed header, zeroed. */
static void *begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                   size_t header_bytes)
{
    memset(request->bytes, 0, sizeof(request->bytes)); /* libmnl leaves padding as it is */
    request->message = mnl_nlmsg_put_header(request->bytes);
    request->message->nlmsg_type = type;
    request->message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return mnl_nlmsg_put_extra_header(request->message, header_bytes);
}

/* The kernel has answered by the time that the send returns. Without NLM_F_ACK, it keeps the reply.
 */
static int submit(struct netlink *netlink, struct netlink_request *request)
{
    uint32_t sequence = request->message->nlmsg_seq = ++netlink->sequence;
    bool wants_reply = !(request->message->nlmsg_flags & NLM_F_ACK);

    if (mnl_socket_sendto(netlink->requests, request->bytes, request->message->nlmsg_len) < 0)
        return -errno;
    for (;;) {
        ssize_t length =
            mnl_socket_recvfrom(netlink->requests, request->bytes, sizeof(request->bytes));

        if (length < 0 && errno != ENOSPC)
            return -errno;
        if (request->message->nlmsg_seq != sequence)
            continue;
        if (request->message->nlmsg_type == NLMSG_ERROR)
            return ((const struct nlmsgerr *)mnl_nlmsg_get_payload(request->message))->error;
        if (wants_reply)
            return 0;
    }
}

static uint8_t family_of(const struct ip_address *address)
{
    return address->version == 4 ? AF_INET : AF_INET6;
}

static void put_address(struct netlink_request *request, uint16_t type,
                        const struct ip_address *address)
{
    mnl_attr_put(request->message, type, address->version == 4 ? 4 : 16, address->bytes);
}

int netlink_set_link(struct netlink *netlink, uint32_t index, const struct mac_address *mac,
                     uint32_t mtu, bool bring_up)
{
    struct netlink_request request;
    struct ifinfomsg *header = begin(&request, RTM_SETLINK, 0, sizeof(*header));

    header->ifi_index = (int)index;
    header->ifi_flags = header->ifi_change = bring_up ? IFF_UP : 0;
    if (mac)
        mnl_attr_put(request.message, IFLA_ADDRESS, sizeof(*mac), mac);
    if (mtu)
        mnl_attr_put_u32(request.message, IFLA_MTU, mtu);
    return submit(netlink, &request);
}

int netlink_touch_link(struct netlink *netlink, uint32_t index)
{
    struct netlink_request request;
    struct ifinfomsg *header = begin(&request, RTM_GETLINK, 0, sizeof(*header));

    header->ifi_index = (int)index;
    return submit(netlink, &request);
}

int netlink_set_address(struct netlink *netlink, uint32_t index, const struct ip_prefix *address,
                        bool present)
{
    struct netlink_request request;
    struct ifaddrmsg *header =
        begin(&request, present ? RTM_NEWADDR : RTM_DELADDR, present ? SET : 0, sizeof(*header));

    *header = (struct ifaddrmsg){.ifa_family = family_of(&address->address),
                                 .ifa_prefixlen = address->length,
                                 .ifa_index = index};
    put_address(&request, IFA_LOCAL, &address->address);
    put_address(&request, IFA_ADDRESS, &address->address);
    return submit(netlink, &request);
}

static struct ndmsg *begin_neighbor(struct netlink_request *request, uint16_t type, uint16_t flags,
                                    uint32_t index, const struct ip_address *address)
{
    struct ndmsg *header = begin(request, type, flags, sizeof(*header));

    header->ndm_family = family_of(address);
    header->ndm_ifindex = (int)index;
    put_address(request, NDA_DST, address);
    return header;
}

int netlink_set_neighbor(struct netlink *netlink, uint32_t index, const struct ip_address *address,
                         const struct mac_address *mac)
{
    struct netlink_request request;
    struct ndmsg *header =
        begin_neighbor(&request, mac ? RTM_NEWNEIGH : RTM_DELNEIGH, mac ? SET : 0, index, address);

    if (mac) {
        header->ndm_state = NUD_PERMANENT;
        mnl_attr_put(request.message, NDA_LLADDR, sizeof(*mac), mac);
        mnl_attr_put_u8(request.message, NDA_PROTOCOL, RTPROT_ROCESW);
    }
    return submit(netlink, &request);
}

int netlink_use_neighbor(struct netlink *netlink, uint32_t index, const struct ip_address *address)
{
    struct netlink_request request;

    /* NTF_USE makes a permanent neighbour dynamic, and the cache may not have heard of it yet. */
    const struct ndmsg *reply = begin_neighbor(&request, RTM_GETNEIGH, 0, index, address);
    request.message->nlmsg_flags = NLM_F_REQUEST;

    bool exists = !submit(netlink, &request);
    if (exists && reply->ndm_state & NUD_PERMANENT)
        return 0;
    begin_neighbor(&request, RTM_NEWNEIGH, NLM_F_CREATE | (exists ? 0 : NLM_F_EXCL), index, address)
        ->ndm_flags = NTF_USE;
    return submit(netlink, &request);
}

static void put_gateway(struct netlink_request *request, const struct kernel_entry *route,
                        const struct ip_address *gateway)
{
    struct {
        sa_family_t family;
        uint8_t bytes[sizeof(gateway->bytes)];
    } via = {.family = AF_INET6};

    if (gateway->version == route->prefix.address.version) {
        put_address(request, RTA_GATEWAY, gateway);
        return;
    }
    memcpy(via.bytes, gateway->bytes, sizeof(via.bytes));
    mnl_attr_put(request->message, RTA_VIA, sizeof(via), &via);
}

static void put_paths(struct netlink_request *request, const struct kernel_entry *route)
{
    struct nlattr *nest = mnl_attr_nest_start(request->message, RTA_MULTIPATH);

    for (unsigned n = 0; n < route->path_count; n++) {
        struct rtnexthop *hop = mnl_nlmsg_put_extra_header(request->message, sizeof(*hop));

        hop->rtnh_ifindex = (int)route->paths[n].index;
        put_gateway(request, route, &route->paths[n].gateway);
        hop->rtnh_len =
            (unsigned short)((char *)mnl_nlmsg_get_payload_tail(request->message) - (char *)hop);
    }
    mnl_attr_nest_end(request->message, nest);
}

int netlink_set_route(struct netlink *netlink, const struct kernel_entry *route, bool present)
{
    struct netlink_request request;
    struct rtmsg *header =
        begin(&request, present ? RTM_NEWROUTE : RTM_DELROUTE, present ? SET : 0, sizeof(*header));

    *header = (struct rtmsg){.rtm_family = family_of(&route->prefix.address),
                             .rtm_dst_len = route->prefix.length,
                             .rtm_table = RT_TABLE_MAIN,
                             .rtm_protocol = RTPROT_ROCESW,
                             .rtm_type = route->type};
    put_address(&request, RTA_DST, &route->prefix.address);
    mnl_attr_put_u32(request.message, RTA_PRIORITY, route->number);
    if (present && route->path_count)
        put_paths(&request, route);
    return submit(netlink, &request);
}
