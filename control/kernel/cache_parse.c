/* Parses netlink's routing messages (rtnetlink(7)) into cache entries. */
#include "control/kernel/cache.h"

#include <net/if.h>

#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

#define ATTRIBUTE_TYPES 40 /* more than any that we read */

struct netlink_attributes {
    const struct nlattr *of[ATTRIBUTE_TYPES];
    size_t bytes;
};

static int keep_attribute(const struct nlattr *attribute, void *argument)
{
    struct netlink_attributes *attributes = argument;

    if (mnl_attr_get_type(attribute) < ATTRIBUTE_TYPES)
        attributes->of[mnl_attr_get_type(attribute)] = attribute;
    attributes->bytes += MNL_ALIGN(mnl_attr_get_len(attribute));
    return MNL_CB_OK;
}

/*
 * False if the last is cut short. mnl_attr_parse() would round the length up, and report nothing.
 */
static bool read_attributes(const void *start, size_t bytes, struct netlink_attributes *attributes)
{
    *attributes = (struct netlink_attributes){0};
    mnl_attr_parse_payload(start, bytes, keep_attribute, attributes);
    return attributes->bytes >= bytes;
}

/* The message's fixed header, or null if the message is not whole. */
static const void *open_message(const struct nlmsghdr *message, size_t header_bytes,
                                struct netlink_attributes *attributes)
{
    const char *header = mnl_nlmsg_get_payload(message);
    size_t bytes = mnl_nlmsg_get_payload_len(message);

    if (bytes < header_bytes ||
        !read_attributes(header + header_bytes, bytes - header_bytes, attributes))
        return NULL;
    return header;
}

static size_t length_of(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_payload_len(attribute) : 0;
}

static uint32_t number_of(const struct nlattr *attribute)
{
    return length_of(attribute) == 4   ? mnl_attr_get_u32(attribute)
           : length_of(attribute) == 1 ? mnl_attr_get_u8(attribute)
                                       : 0;
}

/* The address after `skipped` bytes. Its length gives its version, which is 0 if there is none. */
static struct ip_address address_of(const struct nlattr *attribute, size_t skipped)
{
    size_t length = length_of(attribute) - skipped;
    struct ip_address address = {.version = length == 4 ? 4 : length == 16 ? 6 : 0};

    if (address.version)
        memcpy(address.bytes, (const char *)mnl_attr_get_payload(attribute) + skipped, length);
    return address;
}

/*
 * A path that has only lost carrier does not count as dead, since the switch learns of link changes
 * before the kernel does.
 */
static bool is_dead(unsigned flags)
{
    return flags & RTNH_F_DEAD && !(flags & RTNH_F_LINKDOWN);
}

static void add_path(struct kernel_entry *entry, struct kernel_path path)
{
    if (path.encapsulated)
        entry->unsupported = KERNEL_ENCAPSULATION;
    if (entry->path_count < MAX_NEXT_HOPS)
        entry->paths[entry->path_count++] = path;
}

static struct kernel_path route_path(const struct netlink_attributes *found, uint32_t index,
                                     unsigned flags, uint8_t extra_weight)
{
    return (struct kernel_path){
        .gateway = found->of[RTA_VIA] ? address_of(found->of[RTA_VIA], sizeof(struct rtvia))
                                      : address_of(found->of[RTA_GATEWAY], 0),
        .extra_weight = extra_weight,
        .dead = is_dead(flags),
        .encapsulated = found->of[RTA_ENCAP],
        .index = index,
    };
}

static bool read_multipath(const struct nlattr *attribute, struct kernel_entry *entry)
{
    const char *at = mnl_attr_get_payload(attribute), *end = at + length_of(attribute);

    while (end - at >= (ptrdiff_t)sizeof(struct rtnexthop)) {
        const struct rtnexthop *hop = (const struct rtnexthop *)at;
        struct netlink_attributes found;

        if (hop->rtnh_len < sizeof(*hop) || hop->rtnh_len > end - at ||
            !read_attributes(hop + 1, hop->rtnh_len - sizeof(*hop), &found))
            return false;
        add_path(entry,
                 route_path(&found, (uint32_t)hop->rtnh_ifindex, hop->rtnh_flags, hop->rtnh_hops));
        at += RTNH_ALIGN(hop->rtnh_len);
    }
    return entry->path_count;
}

/*
 * Refuses a prefix that is too long for its family or has host bits, since the FIB assumes neither
 * occurs.
 */
static bool read_prefix(const struct rtmsg *header, const struct nlattr *destination,
                        struct ip_prefix *prefix)
{
    uint8_t version = header->rtm_family == AF_INET ? 4 : 6;

    *prefix = (struct ip_prefix){address_of(destination, 0), header->rtm_dst_len};
    if (prefix->length > (version == 4 ? 32 : 128) ||
        (prefix->length && prefix->address.version != version))
        return false;
    prefix->address.version = version;
    for (unsigned bit = prefix->length; bit < 128; bit = (bit | 7) + 1)
        if (prefix->address.bytes[bit / 8] & 0xff >> bit % 8)
            return false;
    return !prefix_is_unroutable(prefix);
}

static bool read_nested(const struct nlattr *attribute, struct netlink_attributes *attributes)
{
    return attribute &&
           read_attributes(mnl_attr_get_payload(attribute), length_of(attribute), attributes);
}

static uint32_t forwarding_mtu(const struct nlattr *metrics)
{
    struct netlink_attributes found;

    if (!read_nested(metrics, &found))
        return 0;
    return (uint32_t)min_u64(number_of(found.of[RTAX_MTU]), UINT16_MAX);
}

static bool read_route(const struct nlmsghdr *message, struct kernel_entry *entry)
{
    struct netlink_attributes found;
    const struct rtmsg *header = open_message(message, sizeof(*header), &found);

    if (!header || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
        header->rtm_table == RT_TABLE_LOCAL || header->rtm_flags & RTM_F_CLONED ||
        !read_prefix(header, found.of[RTA_DST], &entry->prefix))
        return false;
    entry->unsupported = header->rtm_table != RT_TABLE_MAIN ? KERNEL_OTHER_TABLE
                         : header->rtm_src_len              ? KERNEL_BY_SOURCE
                         : header->rtm_tos                  ? KERNEL_BY_TOS
                                                            : KERNEL_SUPPORTED;
    if (entry->unsupported)
        return false;
    entry->mtu = forwarding_mtu(found.of[RTA_METRICS]);
    if (found.of[RTA_ENCAP])
        entry->unsupported = KERNEL_ENCAPSULATION;
    entry->number = number_of(found.of[RTA_PRIORITY]);
    entry->is_static = header->rtm_protocol == RTPROT_ROCESW;
    entry->nexthop = number_of(found.of[RTA_NH_ID]);
    /*
     * The kernel may also expand a next-hop object, and reports the object's current type as the
     * route's.
     */
    entry->type =
        entry->nexthop && header->rtm_type == RTN_BLACKHOLE ? RTN_UNICAST : header->rtm_type;
    if (entry->type != RTN_UNICAST || entry->nexthop)
        return true;
    if (found.of[RTA_MULTIPATH])
        return read_multipath(found.of[RTA_MULTIPATH], entry);
    add_path(entry, route_path(&found, number_of(found.of[RTA_OIF]), header->rtm_flags, 0));
    return found.of[RTA_OIF];
}

static bool read_nexthop(const struct nlmsghdr *message, struct kernel_entry *entry)
{
    struct netlink_attributes found;

    if (!open_message(message, sizeof(struct nhmsg), &found))
        return false;
    entry->number = number_of(found.of[NHA_ID]);
    entry->type = found.of[NHA_BLACKHOLE] ? RTN_BLACKHOLE : RTN_UNICAST;
    entry->group = found.of[NHA_GROUP];
    if (!entry->group)
        add_path(entry, (struct kernel_path){.gateway = address_of(found.of[NHA_GATEWAY], 0),
                                             .encapsulated = found.of[NHA_ENCAP],
                                             .index = number_of(found.of[NHA_OIF])});
    for (size_t n = 0; n < length_of(found.of[NHA_GROUP]) / sizeof(struct nexthop_grp); n++) {
        const struct nexthop_grp *members = mnl_attr_get_payload(found.of[NHA_GROUP]);
        /* Since Linux 6.12 a second byte follows, for weights over 256. */
        const uint8_t *weight = (const uint8_t *)&members[n] + offsetof(struct nexthop_grp, weight);

        add_path(entry, (struct kernel_path){.extra_weight = weight[1] ? UINT8_MAX : weight[0],
                                             .index = members[n].id});
    }
    return entry->group || found.of[NHA_BLACKHOLE] || found.of[NHA_OIF];
}

static enum link_stacking stacking_of(const struct nlattr *link_info)
{
    struct netlink_attributes found;

    if (!read_nested(link_info, &found) || !found.of[IFLA_INFO_KIND] ||
        mnl_attr_validate(found.of[IFLA_INFO_KIND], MNL_TYPE_NUL_STRING))
        return STACKED_NOT;

    const char *kind = mnl_attr_get_str(found.of[IFLA_INFO_KIND]);
    return !strcmp(kind, "macvlan") ? STACKED_MACVLAN
           : !strcmp(kind, "veth")  ? STACKED_NOT
                                    : STACKED_OTHER;
}

static bool read_link(const struct nlmsghdr *message, struct kernel_entry *entry)
{
    struct netlink_attributes found;
    const struct ifinfomsg *header = open_message(message, sizeof(*header), &found);

    if (!header || header->ifi_family != AF_UNSPEC)
        return false;
    entry->number = (uint32_t)header->ifi_index;
    entry->state = header->ifi_flags & (IFF_UP | IFF_RUNNING | IFF_LOWER_UP);
    entry->mtu = number_of(found.of[IFLA_MTU]);
    entry->is_enslaved = found.of[IFLA_MASTER];
    if (length_of(found.of[IFLA_ADDRESS]) == sizeof(entry->mac))
        memcpy(&entry->mac, mnl_attr_get_payload(found.of[IFLA_ADDRESS]), sizeof(entry->mac));
    entry->stacking = stacking_of(found.of[IFLA_LINKINFO]);
    if (entry->stacking && !found.of[IFLA_LINK_NETNSID])
        entry->lower = number_of(found.of[IFLA_LINK]);
    return true;
}

static bool read_address(const struct nlmsghdr *message, struct kernel_entry *entry)
{
    struct netlink_attributes found;
    const struct ifaddrmsg *header = open_message(message, sizeof(*header), &found);

    if (!header)
        return false;
    entry->prefix.address = address_of(found.of[found.of[IFA_LOCAL] ? IFA_LOCAL : IFA_ADDRESS], 0);
    entry->prefix.length = header->ifa_prefixlen;
    entry->number = header->ifa_index;
    return entry->prefix.address.version;
}

/* A neighbour without a unicast MAC gets no state. */
static bool read_neighbor(const struct nlmsghdr *message, struct kernel_entry *entry)
{
    struct netlink_attributes found;
    const struct ndmsg *header = open_message(message, sizeof(*header), &found);

    if (!header || (header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
        header->ndm_flags & NTF_PROXY)
        return false;
    entry->prefix.address = address_of(found.of[NDA_DST], 0);
    entry->number = (uint32_t)header->ndm_ifindex;
    entry->is_static =
        number_of(found.of[NDA_PROTOCOL]) == RTPROT_ROCESW && header->ndm_state & NUD_PERMANENT;
    if (length_of(found.of[NDA_LLADDR]) == sizeof(entry->mac)) {
        memcpy(&entry->mac, mnl_attr_get_payload(found.of[NDA_LLADDR]), sizeof(entry->mac));
        if (!(entry->mac.bytes[0] & 1))
            entry->state = header->ndm_state & ~(unsigned)(NUD_INCOMPLETE | NUD_FAILED);
    }
    return entry->prefix.address.version;
}

enum kernel_cache_table kernel_entry_parse(const struct nlmsghdr *message,
                                           union kernel_entry_buffer *buffer, bool *deleted)
{
    static const struct {
        uint16_t added, deleted;
        bool (*read)(const struct nlmsghdr *message, struct kernel_entry *entry);
    } kinds[KERNEL_TABLES] = {
        [KERNEL_LINKS] = {RTM_NEWLINK, RTM_DELLINK, read_link},
        [KERNEL_ADDRESSES] = {RTM_NEWADDR, RTM_DELADDR, read_address},
        [KERNEL_NEXTHOPS] = {RTM_NEWNEXTHOP, RTM_DELNEXTHOP, read_nexthop},
        [KERNEL_ROUTES] = {RTM_NEWROUTE, RTM_DELROUTE, read_route},
        [KERNEL_NEIGHBORS] = {RTM_NEWNEIGH, RTM_DELNEIGH, read_neighbor},
    };

    memset(buffer, 0, sizeof(buffer->entry));
    for (enum kernel_cache_table table = 0; table < KERNEL_TABLES; table++) {
        *deleted = message->nlmsg_type == kinds[table].deleted;
        if (*deleted || message->nlmsg_type == kinds[table].added)
            return kinds[table].read(message, &buffer->entry) ? table : KERNEL_TABLES;
    }
    return KERNEL_TABLES;
}
