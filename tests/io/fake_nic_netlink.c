/* What Linux says over netlink of the fake mlx5 NIC: its link, its DCB settings and its devlink. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>
#include <linux/devlink.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>

#include "tests/io/fake_nic.h"

#define DEVLINK_FAMILY 999
#define DEVLINK_TYPE_FLAG 6

/* The reply that this thread will read next, if it has a length. */
static _Thread_local union {
    struct nlmsghdr header;
    char bytes[1024];
} reply;

static bool has_text(const struct nlmsghdr *request, unsigned header_bytes, uint16_t type,
                     const char *text)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, request, header_bytes)
    {
        if (mnl_attr_get_type(attribute) == type)
            return strcmp(mnl_attr_get_str(attribute), text) == 0;
    }
    return false;
}

/* The reply has the request's type, and a copy of its header. */
static struct nlmsghdr *begin(const struct nlmsghdr *request, size_t header_bytes)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(reply.bytes);

    message->nlmsg_type = request->nlmsg_type;
    message->nlmsg_seq = request->nlmsg_seq;
    memcpy(mnl_nlmsg_put_extra_header(message, header_bytes), mnl_nlmsg_get_payload(request),
           header_bytes);
    return message;
}

static void refuse(const struct nlmsghdr *request, int code)
{
    struct nlmsghdr *message = begin(request, 0);
    struct nlmsgerr *failure = mnl_nlmsg_put_extra_header(message, sizeof(*failure));

    message->nlmsg_type = NLMSG_ERROR;
    failure->error = -code;
}

static void answer_dcb(const struct fake_nic *nic, struct nlmsghdr *message)
{
    struct ieee_pfc pfc = {.pfc_cap = FAKE_CLASSES,
                           .pfc_en = nic->kernel_pfc ? FAKE_KERNEL_PFC : 0};
    struct dcb_app roce = {IEEE_8021QAZ_APP_SEL_DSCP, (uint8_t)nic->dscp26, 26};
    struct dcb_app by_port = {IEEE_8021QAZ_APP_SEL_DGRAM, 5, 27};

    mnl_attr_put_strz(message, DCB_ATTR_IFNAME, FAKE_INTERFACE);
    struct nlattr *ieee = mnl_attr_nest_start(message, DCB_ATTR_IEEE);
    mnl_attr_put(message, DCB_ATTR_IEEE_PFC, sizeof(pfc), &pfc);
    struct nlattr *table = mnl_attr_nest_start(message, DCB_ATTR_IEEE_APP_TABLE);
    mnl_attr_put(message, DCB_ATTR_IEEE_APP, sizeof(by_port), &by_port);
    if (nic->kernel_pfc)
        mnl_attr_put(message, DCB_ATTR_IEEE_APP, sizeof(roce), &roce);
    mnl_attr_nest_end(message, table);
    mnl_attr_nest_end(message, ieee);
}

static void answer_enable_roce(const struct fake_nic *nic, struct nlmsghdr *message)
{
    mnl_attr_put_strz(message, DEVLINK_ATTR_BUS_NAME, "pci");
    mnl_attr_put_strz(message, DEVLINK_ATTR_DEV_NAME, FAKE_ADDRESS);
    struct nlattr *parameter = mnl_attr_nest_start(message, DEVLINK_ATTR_PARAM);
    mnl_attr_put_strz(message, DEVLINK_ATTR_PARAM_NAME, "enable_roce");
    mnl_attr_put_u8(message, DEVLINK_ATTR_PARAM_TYPE, DEVLINK_TYPE_FLAG);
    struct nlattr *values = mnl_attr_nest_start(message, DEVLINK_ATTR_PARAM_VALUES_LIST);
    struct nlattr *value = mnl_attr_nest_start(message, DEVLINK_ATTR_PARAM_VALUE);
    mnl_attr_put_u8(message, DEVLINK_ATTR_PARAM_VALUE_CMODE, DEVLINK_PARAM_CMODE_DRIVERINIT);
    if (nic->roce)
        mnl_attr_put(message, DEVLINK_ATTR_PARAM_VALUE_DATA, 0, "");
    mnl_attr_nest_end(message, value);
    mnl_attr_nest_end(message, values);
    mnl_attr_nest_end(message, parameter);
}

static void answer_route(const struct nlmsghdr *request)
{
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(request);
    const struct dcbmsg *dcb = mnl_nlmsg_get_payload(request);

    if (request->nlmsg_type == RTM_GETLINK && link->ifi_index >= FAKE_INDEX)
        mnl_attr_put_u32(begin(request, sizeof(*link)), IFLA_MTU,
                         fake_nic_of((uint16_t)(link->ifi_index - FAKE_INDEX))->kernel_mtu);
    if (request->nlmsg_type != RTM_GETDCB ||
        !has_text(request, sizeof(*dcb), DCB_ATTR_IFNAME, FAKE_INTERFACE))
        return;
    if (fake_nic_in_kernel()->no_netlink || dcb->cmd != DCB_CMD_IEEE_GET)
        refuse(request, EOPNOTSUPP);
    else
        answer_dcb(fake_nic_in_kernel(), begin(request, sizeof(*dcb)));
}

static void answer_generic(const struct nlmsghdr *request)
{
    const struct genlmsghdr *header = mnl_nlmsg_get_payload(request);

    if (request->nlmsg_type == GENL_ID_CTRL && header->cmd == CTRL_CMD_GETFAMILY &&
        has_text(request, GENL_HDRLEN, CTRL_ATTR_FAMILY_NAME, DEVLINK_GENL_NAME))
        mnl_attr_put_u16(begin(request, GENL_HDRLEN), CTRL_ATTR_FAMILY_ID, DEVLINK_FAMILY);
    if (request->nlmsg_type != DEVLINK_FAMILY)
        return;
    if (fake_nic_in_kernel()->no_netlink || header->cmd != DEVLINK_CMD_PARAM_GET ||
        !has_text(request, GENL_HDRLEN, DEVLINK_ATTR_BUS_NAME, "pci") ||
        !has_text(request, GENL_HDRLEN, DEVLINK_ATTR_DEV_NAME, FAKE_ADDRESS) ||
        !has_text(request, GENL_HDRLEN, DEVLINK_ATTR_PARAM_NAME, "enable_roce"))
        refuse(request, EINVAL);
    else
        answer_enable_roce(fake_nic_in_kernel(), begin(request, GENL_HDRLEN));
}

ssize_t mnl_socket_sendto(const struct mnl_socket *nl, const void *req, size_t siz)
{
    int bus = -1;
    socklen_t length = sizeof(bus);

    getsockopt(mnl_socket_get_fd(nl), SOL_SOCKET, SO_PROTOCOL, &bus, &length);
    if (bus == NETLINK_ROUTE)
        answer_route(req);
    else if (bus == NETLINK_GENERIC)
        answer_generic(req);
    return reply.header.nlmsg_len ? (ssize_t)siz : REAL(mnl_socket_sendto)(nl, req, siz);
}

ssize_t mnl_socket_recvfrom(const struct mnl_socket *nl, void *buf, size_t siz)
{
    size_t length = min_u64(reply.header.nlmsg_len, siz);

    if (!length)
        return REAL(mnl_socket_recvfrom)(nl, buf, siz);
    memcpy(buf, reply.bytes, length);
    reply.header.nlmsg_len = 0;
    return (ssize_t)length;
}
