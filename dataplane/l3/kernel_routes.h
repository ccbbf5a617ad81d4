/*
 * The kernel's addresses, routes and neighbours, which are merged with the configuration into a
 * FIB. Control makes and owns them. Workers use only the interface numbers and `struct path`.
 */
#pragma once

#include "lib/config/config.h"

/* A routed interface's number is its port's, or MAX_PORTS + its VLAN ID. */
#define INTERFACES (MAX_PORTS + VLAN_IDS)
#define NO_INTERFACE 0xffff

static inline uint16_t interface_of(unsigned port, unsigned vlan)
{
    return (uint16_t)(vlan ? MAX_PORTS + vlan : port);
}

/* Returns the interface's VLAN ID, or 0 for a routed port. */
static inline unsigned interface_vlan(unsigned interface)
{
    return interface > MAX_PORTS && interface < INTERFACES ? interface - MAX_PORTS : 0;
}

/* A route's next hop before resolution. It has no padding, so it can be compared as bytes. */
struct path {
    struct ip_address gateway; /* of either family; version 0 if the destination is on the link */
    uint8_t extra_weight;      /* its weight, less one */
    uint16_t interface;
};

enum route_kind {
    ROUTE_LOCAL,
    ROUTE_GATEWAY,
    ROUTE_DISCARD,
    ROUTE_UNREACHABLE, /* the sender gets an ICMP error */
    ROUTE_CONNECTED,   /* it has one path, with no gateway */
    ROUTE_UNROUTABLE,  /* multicast, loopback, link-local */
    ROUTE_BROADCAST,   /* a subnet's broadcast or router anycast address, which is the kernel's */
};

struct kernel_route {
    struct ip_prefix prefix;
    uint8_t kind; /* enum route_kind */
    uint8_t path_count;
    uint32_t first_path; /* an index into `paths`; routes may share paths */
    uint16_t mtu;        /* of the frames that it forwards, or 0 */
};

struct kernel_neighbor {
    struct ip_address address;
    uint16_t interface;
    struct mac_address mac;
};

#define MAX_VIRTUAL_MACS 1024

/* What an operator has done to an interface's tap, or has put on it. Zero is as configured. */
struct kernel_link {
    uint16_t interface;
    bool is_virtual; /* a macvlan on the tap, as VRRP has: only `mac` counts */
    bool is_shut_down;
    struct mac_address mac;
    uint32_t mtu;
    unsigned removed_count;
    struct ip_prefix removed[MAX_ADDRESSES]; /* configured addresses that the tap has lost */
};

/* The struct and its arrays come from malloc. */
struct kernel_routes {
    bool taps[INTERFACES]; /* interfaces with a tap, on which the kernel does ARP and ND */
    size_t address_count;
    struct ip_address *addresses; /* the switch's own */
    size_t broadcast_count;
    struct ip_address *broadcasts; /* for ROUTE_BROADCAST */
    size_t link_count;
    struct kernel_link *links;
    size_t route_count;
    struct kernel_route *routes; /* in the order of their prefixes' bytes, no host bits set */
    size_t path_count;
    struct path *paths;
    size_t neighbor_count;
    struct kernel_neighbor *neighbors;
};

/* A measure of the time that it takes to use or to free them. */
static inline size_t kernel_routes_entries(const struct kernel_routes *kernel)
{
    return kernel->address_count + kernel->route_count + kernel->path_count +
           kernel->neighbor_count;
}

void kernel_routes_free(struct kernel_routes *kernel);
