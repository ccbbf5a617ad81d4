/*
 * Tells a source that its packet was too long. The kernel cannot be left to: it would choose its
 * own next hop, knows no MTU of a VLAN's single ports, and would fragment. It still routes the
 * error and chooses its source address. The slow path owns the sockets. For the control thread.
 */
#pragma once

#include "control/kernel/netns.h"
#include "dataplane/cpu/msg_ring.h"

/* Starts zeroed. */
struct icmp_sockets {
    bool are_open;
    int ipv4, ipv6; /* `ipv6` is -1 on a kernel without it */
};

int icmp_open(struct icmp_sockets *sockets, const struct netns *netns, struct error *error);
void icmp_close(struct icmp_sockets *sockets);

/* Takes a PUNT_TOO_LONG. */
void icmp_send_too_long(const struct icmp_sockets *sockets, const struct msg *msg);
