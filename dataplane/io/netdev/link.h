/* Netlink queries about Linux interfaces. Any thread may call. Failures are negative errnos. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include <libmnl/libmnl.h>
#include <linux/if_link.h>

/* In place of a namespace's id: the caller's own namespace. */
#define LINK_OWN_NAMESPACE (-1)

enum link_kind {
    LINK_HARDWARE, /* a NIC, perhaps an emulated one */
    LINK_VETH,
    LINK_TAP,
    LINK_OTHER, /* such as a VLAN or a bond */
};

struct linux_link {
    char name[IF_NAMESIZE];
    unsigned index;
    unsigned flags;
    uint32_t mtu;
    uint32_t max_mtu; /* 0 if unknown */
    bool ethernet;
    bool enslaved; /* to a bridge or a bond */
    enum link_kind kind;
    unsigned peer_index;
    int peer_namespace;
    struct rtnl_link_stats64 stats;
};

/* Sends a request on a netlink bus, and hands its one reply, of up to 16 KiB, to `read_reply`. */
int link_request(int bus, const struct nlmsghdr *request, mnl_cb_t read_reply, void *result);

int link_get(unsigned index, int namespace_id, struct linux_link *link);

/* The id by which our namespace knows the one open as `fd`, or a negative number. */
int link_namespace_id(int fd);
