#include "dataplane/io/netdev/link.h"

#include <errno.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>

#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>

#include "lib/util.h"

#define MESSAGE_BYTES 16384

struct link_message {
    _Alignas(struct nlmsghdr) char bytes[MESSAGE_BYTES];
};

static struct nlmsghdr *begin(struct link_message *buffer, uint16_t type)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer->bytes);

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST;
    return request;
}

int link_request(int bus, const struct nlmsghdr *request, mnl_cb_t read_reply, void *result)
{
    struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
    struct link_message reply;

    if (!socket)
        return -errno;
    ssize_t length = mnl_socket_sendto(socket, request, request->nlmsg_len);
    if (length >= 0)
        length = mnl_socket_recvfrom(socket, reply.bytes, sizeof(reply.bytes));
    if (length >= 0)
        length = mnl_cb_run(reply.bytes, (size_t)length, 0, 0, read_reply, result);
    int status = length < 0 ? -errno : 0;
    mnl_socket_close(socket);
    return status;
}

static int read_kind(const struct nlattr *attribute, void *result)
{
    if (mnl_attr_get_type(attribute) != IFLA_INFO_KIND)
        return MNL_CB_OK;

    const char *kind = mnl_attr_get_str(attribute);
    ((struct linux_link *)result)->kind = strcmp(kind, "veth") == 0  ? LINK_VETH
                                          : strcmp(kind, "tun") == 0 ? LINK_TAP
                                                                     : LINK_OTHER;
    return MNL_CB_OK;
}

static int read_link_attribute(const struct nlattr *attribute, void *result)
{
    struct linux_link *link = result;
    const char *payload = mnl_attr_get_payload(attribute);

    switch (mnl_attr_get_type(attribute)) {
    case IFLA_IFNAME:
        snprintf(link->name, sizeof(link->name), "%s", payload);
        break;
    case IFLA_MTU:
        link->mtu = mnl_attr_get_u32(attribute);
        break;
    case IFLA_MAX_MTU:
        link->max_mtu = mnl_attr_get_u32(attribute);
        break;
    case IFLA_MASTER:
        link->enslaved = true;
        break;
    case IFLA_LINK:
        link->peer_index = mnl_attr_get_u32(attribute);
        break;
    case IFLA_LINK_NETNSID:
        link->peer_namespace = (int)mnl_attr_get_u32(attribute);
        break;
    case IFLA_STATS64:
        memcpy(&link->stats, payload,
               min_u64(mnl_attr_get_payload_len(attribute), sizeof(link->stats)));
        break;
    case IFLA_LINKINFO:
        return mnl_attr_parse_nested(attribute, read_kind, link);
    default:
        break;
    }
    return MNL_CB_OK;
}

static int read_link(const struct nlmsghdr *reply, void *result)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(reply);
    struct linux_link *link = result;

    link->flags = header->ifi_flags;
    link->ethernet = header->ifi_type == ARPHRD_ETHER;
    return mnl_attr_parse(reply, sizeof(*header), read_link_attribute, link);
}

int link_get(unsigned index, int namespace_id, struct linux_link *link)
{
    struct link_message buffer = {0};
    struct nlmsghdr *request = begin(&buffer, RTM_GETLINK);
    struct ifinfomsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    header->ifi_index = (int)index;
    if (namespace_id != LINK_OWN_NAMESPACE)
        mnl_attr_put_u32(request, IFLA_TARGET_NETNSID, (uint32_t)namespace_id);
    *link = (struct linux_link){.index = index, .peer_namespace = LINK_OWN_NAMESPACE};
    return link_request(NETLINK_ROUTE, request, read_link, link);
}

static int read_id_attribute(const struct nlattr *attribute, void *result)
{
    if (mnl_attr_get_type(attribute) == NETNSA_NSID)
        *(int *)result = (int)mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

static int read_id(const struct nlmsghdr *reply, void *result)
{
    return mnl_attr_parse(reply, sizeof(struct rtgenmsg), read_id_attribute, result);
}

int link_namespace_id(int fd)
{
    struct link_message buffer = {0};
    struct nlmsghdr *request = begin(&buffer, RTM_GETNSID);
    int id = -ENOENT;

    mnl_nlmsg_put_extra_header(request, sizeof(struct rtgenmsg));
    mnl_attr_put_u32(request, NETNSA_FD, (uint32_t)fd);
    int status = link_request(NETLINK_ROUTE, request, read_id, &id);
    return status < 0 ? status : id;
}
