/* What the XDP program and its loader share. It is compiled for BPF too, so it has no libc. */
#pragma once

#include <linux/types.h>

#define XDP_MAX_SOCKETS 256
#define XDP_MAX_ADDRESSES 256
#define XDP_MAX_SERVICES 64

/* One of the interface's own addresses, in network order. IPv4 is mapped, as ::ffff:a.b.c.d. */
struct xdp_address {
    __u32 words[4];
};

/* A TCP or UDP port, or an ICMP type, in host order. */
struct xdp_service {
    __u16 protocol;
    __u16 number;
};

/* ICMP's numbers that the program and the names of services both need. */
#define ICMP4_ECHO_REPLY 0
#define ICMP4_ECHO 8
#define ICMP6_ECHO 128
#define ICMP6_ECHO_RESPONSE 129
#define ICMP6_ROUTER_ADVERTISEMENT 134
#define ICMP6_NEIGHBOR_SOLICITATION 135
