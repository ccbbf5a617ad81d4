#include "tests/fuzz/netlink.h"

#include <net/if.h>

#include <libmnl/libmnl.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

#include "control/kernel/cache.h"
#include "tests/fuzz/seeds.h"
#include "tests/rig/rig.h"

#define HOW_TABLE 0x07
#define HOW_DUMPED 0x08
#define HOW_BEGINS 0x10 /* a dump of that table */
#define HOW_ENDS 0x20
#define LINK 5

static struct kernel_cache cache;

/* The reader of the socket has checked the message's length. */
static void kernel_cache_takes(uint8_t how, struct bytes piece)
{
    struct nlmsghdr *message = (struct nlmsghdr *)piece.at;
    enum kernel_cache_table table = (how & HOW_TABLE) % KERNEL_TABLES;

    if (how & HOW_BEGINS)
        kernel_cache_begin_dump(&cache, table);
    if (piece.length >= sizeof(*message)) {
        message->nlmsg_len = piece.length;
        kernel_cache_update(&cache, message, how & HOW_DUMPED, TICKS_PER_S);
    }
    if (how & HOW_ENDS)
        kernel_cache_end_dump(&cache, table);
    while (kernel_cache_sweep(&cache, TICKS_PER_S))
        continue;
}

void read_netlink(struct bytes input)
{
    static const uint32_t indexes[INTERFACES] = {LINK, LINK + 1};
    struct error error;

    for_each_piece(input, kernel_cache_takes);
    if (cache.counts[KERNEL_LINKS]) {
        rig_with_slow_path(2, "%s", "");

        struct cache_export *export = kernel_export_begin(&cache, indexes);
        while (kernel_export_continue(export, rig.sw->tables))
            continue;

        struct kernel_routes *learnt = kernel_export_end(export);
        assert_non_null(learnt);
        if (sw_set_kernel_routes(rig.sw, learnt, &error))
            fail_msg("%s", error.text);
        rig_inject_frame((struct frame_spec){.from = 1, .to = 7});
        rig_stop();
    }
    kernel_cache_release(&cache);
    cache = (struct kernel_cache){0};
}

static struct nlmsghdr *begin(uint16_t type, const void *header, size_t bytes)
{
    static _Alignas(struct nlmsghdr) char buffer[256];
    struct nlmsghdr *message = mnl_nlmsg_put_header(memset(buffer, 0, sizeof(buffer)));

    message->nlmsg_type = type;
    memcpy(mnl_nlmsg_put_extra_header(message, bytes), header, bytes);
    return message;
}

#define BEGIN(type, header, ...) begin(type, &(struct header){__VA_ARGS__}, sizeof(struct header))

static void put_ip(struct nlmsghdr *message, uint16_t type, uint8_t family, uint8_t network,
                   uint8_t host)
{
    if (family == AF_INET)
        mnl_attr_put(message, type, 4, (uint8_t[]){10, 0, network, host});
    else
        mnl_attr_put(message, type, 16, (uint8_t[]){0xfd, 0, 0, network, [15] = host});
}

static void end(const struct nlmsghdr *message)
{
    seed_piece(0, message, message->nlmsg_len);
}

static void seed_link(uint8_t family)
{
    seed_text('n', "");
    end(BEGIN(RTM_NEWLINK, ifinfomsg, .ifi_index = LINK, .ifi_flags = IFF_UP | IFF_RUNNING));

    struct nlmsghdr *message = BEGIN(RTM_NEWADDR, ifaddrmsg, family, 24, .ifa_index = LINK);
    put_ip(message, IFA_LOCAL, family, 0, 1);
    end(message);
    message = BEGIN(RTM_NEWNEIGH, ndmsg, family, .ndm_ifindex = LINK, .ndm_state = NUD_REACHABLE);
    put_ip(message, NDA_DST, family, 0, 3);
    mnl_attr_put(message, NDA_LLADDR, 6, "\2\0\0\0\0\3");
    end(message);
}

static struct nlmsghdr *begin_route(uint8_t family)
{
    struct nlmsghdr *message = BEGIN(RTM_NEWROUTE, rtmsg, family, family == AF_INET ? 24 : 64,
                                     .rtm_table = RT_TABLE_MAIN, .rtm_type = RTN_UNICAST);

    put_ip(message, RTA_DST, family, 7, 0);
    mnl_attr_put_u32(message, RTA_PRIORITY, 20);
    return message;
}

static void seed_multipath(uint8_t family)
{
    seed_link(family);

    struct nlmsghdr *message = begin_route(family);
    struct nlattr *nest = mnl_attr_nest_start(message, RTA_MULTIPATH);
    for (uint8_t n = 0; n < 2; n++) {
        *(struct rtnexthop *)mnl_nlmsg_put_extra_header(message, sizeof(struct rtnexthop)) =
            (struct rtnexthop){family == AF_INET ? 16 : 28, .rtnh_hops = n, .rtnh_ifindex = LINK};
        put_ip(message, RTA_GATEWAY, family, 0, 2 + n);
    }
    mnl_attr_nest_end(message, nest);
    end(message);
}

static void seed_group(uint8_t family)
{
    const struct nexthop_grp members[] = {{.id = 1}, {.id = 2, .weight = 4}};

    seed_link(family);

    struct nlmsghdr *message = BEGIN(RTM_NEWNEXTHOP, nhmsg, family);
    mnl_attr_put_u32(message, NHA_ID, 1);
    mnl_attr_put_u32(message, NHA_OIF, LINK);
    put_ip(message, NHA_GATEWAY, family, 0, 3);
    end(message);
    message = BEGIN(RTM_NEWNEXTHOP, nhmsg, 0);
    mnl_attr_put_u32(message, NHA_ID, 9);
    mnl_attr_put(message, NHA_GROUP, sizeof(members), members);
    end(message);
    message = begin_route(family);
    mnl_attr_put_u32(message, RTA_NH_ID, 9);
    end(message);
}

void seed_netlink(void)
{
    seed_multipath(AF_INET);
    seed_multipath(AF_INET6);
    seed_group(AF_INET);
    seed_group(AF_INET6);
}
