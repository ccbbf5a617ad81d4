/* Netlink queries about Linux interfaces. Any thread may call. Failures are negative errnos. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

/* In place of a namespace's id: the caller's own namespace. */
#define LINK_OWN_NAMESPACE (-1)

struct linux_link {
    char name[IF_NAMESIZE];
    unsigned index;
    unsigned flags;
    uint32_t mtu;
    uint32_t max_mtu; /* 0 if unknown */
    bool ethernet;
    bool enslaved; /* to a bridge or a bond */
    bool veth;
    unsigned peer_index;
    int peer_namespace;
    uint64_t tx_dropped;
};

int link_get(unsigned index, int namespace_id, struct linux_link *link);

/* The id by which our namespace knows the one open as `fd`, or a negative number. */
int link_namespace_id(int fd);
