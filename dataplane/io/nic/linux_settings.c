#include "dataplane/io/nic/linux_settings.h"

#include <errno.h>
#include <stddef.h>

#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>
#include <linux/devlink.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>

#include "dataplane/io/netdev/link.h"

struct request {
    _Alignas(struct nlmsghdr) char bytes[512];
};

static struct nlmsghdr *begin(struct request *buffer, uint16_t type)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer->bytes);

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST;
    return request;
}

static struct nlmsghdr *begin_generic(struct request *buffer, uint16_t family, uint8_t command)
{
    struct nlmsghdr *request = begin(buffer, family);
    struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    *header = (struct genlmsghdr){.cmd = command, .version = 1};
    return request;
}

static const struct nlattr *find(const struct nlmsghdr *reply, unsigned header_bytes, uint16_t type)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, reply, header_bytes)
    {
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    }
    return NULL;
}

/* Null also if `nest` is. */
static const struct nlattr *find_nested(const struct nlattr *nest, uint16_t type)
{
    const struct nlattr *attribute;

    if (!nest)
        return NULL;
    mnl_attr_for_each_nested(attribute, nest)
    {
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    }
    return NULL;
}

static int read_family(const struct nlmsghdr *reply, void *result)
{
    const struct nlattr *id = find(reply, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID);

    if (id)
        *(int *)result = mnl_attr_get_u16(id);
    return MNL_CB_OK;
}

/* The kernel leaves out the data of a value that is false. */
static int read_flag(const struct nlmsghdr *reply, void *result)
{
    const struct nlattr *parameter = find(reply, GENL_HDRLEN, DEVLINK_ATTR_PARAM);
    const struct nlattr *value = find_nested(find_nested(parameter, DEVLINK_ATTR_PARAM_VALUES_LIST),
                                             DEVLINK_ATTR_PARAM_VALUE);

    if (value)
        *(int *)result = find_nested(value, DEVLINK_ATTR_PARAM_VALUE_DATA) != NULL;
    return MNL_CB_OK;
}

int linux_devlink_flag(const char *address, const char *parameter)
{
    struct request buffer = {0};
    struct nlmsghdr *request = begin_generic(&buffer, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
    int family = -ENOENT, flag = -ENOENT;

    mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, DEVLINK_GENL_NAME);
    int status = link_request(NETLINK_GENERIC, request, read_family, &family);
    if (status < 0 || family < 0)
        return status < 0 ? status : family;

    request = begin_generic(&buffer, (uint16_t)family, DEVLINK_CMD_PARAM_GET);
    mnl_attr_put_strz(request, DEVLINK_ATTR_BUS_NAME, "pci");
    mnl_attr_put_strz(request, DEVLINK_ATTR_DEV_NAME, address);
    mnl_attr_put_strz(request, DEVLINK_ATTR_PARAM_NAME, parameter);
    status = link_request(NETLINK_GENERIC, request, read_flag, &flag);
    return status < 0 ? status : flag;
}

static int read_application(const struct nlattr *attribute, void *result)
{
    const struct dcb_app *application = mnl_attr_get_payload(attribute);
    struct linux_dcb *dcb = result;

    if (mnl_attr_get_type(attribute) == DCB_ATTR_IEEE_APP &&
        mnl_attr_get_payload_len(attribute) >= sizeof(*application) &&
        application->selector == IEEE_8021QAZ_APP_SEL_DSCP && application->protocol < DSCP_VALUES) {
        dcb->dscps |= UINT64_C(1) << application->protocol;
        dcb->dscp_priority[application->protocol] = application->priority % PRIORITIES;
    }
    return MNL_CB_OK;
}

static int read_dcb(const struct nlmsghdr *reply, void *result)
{
    const struct nlattr *ieee = find(reply, sizeof(struct dcbmsg), DCB_ATTR_IEEE);
    const struct nlattr *pfc = find_nested(ieee, DCB_ATTR_IEEE_PFC);
    const struct nlattr *applications = find_nested(ieee, DCB_ATTR_IEEE_APP_TABLE);
    const size_t enabled_at = offsetof(struct ieee_pfc, pfc_en);

    if (!pfc || mnl_attr_get_payload_len(pfc) <= enabled_at) {
        errno = EOPNOTSUPP;
        return MNL_CB_ERROR;
    }
    ((struct linux_dcb *)result)->pfc = ((const uint8_t *)mnl_attr_get_payload(pfc))[enabled_at];
    return applications ? mnl_attr_parse_nested(applications, read_application, result) : MNL_CB_OK;
}

int linux_dcb_get(const char *interface, struct linux_dcb *dcb)
{
    struct request buffer = {0};
    struct nlmsghdr *request = begin(&buffer, RTM_GETDCB);
    struct dcbmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    header->cmd = DCB_CMD_IEEE_GET;
    mnl_attr_put_strz(request, DCB_ATTR_IFNAME, interface);
    *dcb = (struct linux_dcb){0};
    return link_request(NETLINK_ROUTE, request, read_dcb, dcb);
}
