/* Inspects, and never changes, the far end of a veth pair. Needs no DPDK. Any thread may call. */
#pragma once

#include <limits.h>

#include "dataplane/io/netdev/link.h"

#define VETH_OFFLOAD_FIX "tx off tso off gso off"
#define VETH_TAG_FIX "txvlan off"

struct veth_peer {
    struct linux_link link;
    int namespace_fd;           /* only while it is looked at; -1 for our own */
    char prefix[NAME_MAX + 32]; /* what runs a command in its namespace */
    bool seen;                  /* its namespace could be entered, so the next two are known */
    bool offloads;              /* it leaves checksums or segmentation undone */
    bool offloads_tags;         /* it sends VLAN tags beside the frame, where XDP sees none */
};

/* Returns false if `ours` is no veth. */
bool veth_find_peer(const struct linux_link *ours, struct veth_peer *peer);
