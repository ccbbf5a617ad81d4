/*
 * The routing table (FIB). Control builds it whole and publishes it by RCU with the tables. It
 * never changes after that, so any thread may read it. Prefixes are flattened into sorted, disjoint
 * address ranges: the table is as small as its routes, and a lookup is a binary search, whose
 * result a QP caches.
 */
#pragma once

#include "dataplane/l3/kernel_routes.h"
#include "dataplane/portset.h"
#include "lib/random.h"

/* A next hop: a resolved neighbour, and the rewrite that sends a frame to it. */
struct hop {
    uint8_t macs[12]; /* destination, then source */
    uint16_t port;    /* if `vlan` is 0; else the bridge finds the port */
    uint16_t vlan;
    uint32_t mtu;
    uint32_t id; /* never 0, and the same in every table, whatever the MAC */
    struct ip_address address;
    bool learnt;
};

struct member {
    const struct hop *hop;
    uint32_t since; /* read it with member_since */
    uint32_t weight;
};

struct route {
    struct ip_prefix prefix;
    uint8_t kind; /* enum route_kind */
    bool learnt;
    bool weighted;
    uint8_t path_count;
    uint8_t member_count; /* the paths whose gateway's MAC is known */
    const struct path *paths;
    const struct member *members;
    uint16_t mtu; /* its own, or 0 */
};

/* A port or a routed VLAN, as its configuration and its tap make it. */
struct router_interface {
    uint64_t mac_word; /* as in l2/mac.h; one that no frame has if it is shut down */
    struct mac_address mac;
    bool is_shut_down;
    uint32_t mtu;
    const struct kernel_link *link; /* only while the FIB is being built; or null */
};

/* Another MAC to which an interface's routed frames are sent. */
struct virtual_mac {
    uint64_t mac_word;
    uint16_t interface;
};

struct fib {
    unsigned users;      /* reference count, used only by control */
    uint32_t generation; /* of the first tables that have it; set as they are published */
    size_t route_count;
    struct route *routes; /* by address, then length */
    size_t hop_count;
    struct hop *hops; /* by address, then interface */
    size_t path_count;
    struct path *paths;
    size_t member_count;
    struct member *members;
    struct spans {
        size_t count;
        unsigned __int128 *starts;
        const struct route **routes;
    } spans[2]; /* IPv4, IPv6 */
    uint64_t taps[INTERFACES / 64];
    uint64_t gateways[INTERFACES / 64]; /* interfaces on which a route has ever had a next hop */
    struct portset member_ports;        /* routed ports on which a route has a member */
    size_t unresolved_count;
    struct path *unresolved;             /* each gateway on a tap whose MAC is not known, once */
    struct router_interface *interfaces; /* in the order of nth_interface */
    uint16_t vlan_interfaces[VLAN_IDS];  /* 1 + the index there if the VLAN is routed, or 0 */
    size_t virtual_mac_count;
    struct virtual_mac *virtual_macs;
    uint16_t least_route_mtu; /* 0 if no route has one */
};

/* The generation in which a member joined its route. */
static inline uint32_t member_since(const struct fib *fib, const struct member *member)
{
    return member->since ? member->since : fib->generation;
}

/* A measure of the time that it takes to build or to free. */
static inline size_t fib_entries(const struct fib *fib)
{
    return fib->route_count + fib->hop_count + fib->path_count + fib->member_count;
}

static inline bool fib_has_tap(const struct fib *fib, unsigned interface)
{
    return interface < INTERFACES && fib->taps[interface / 64] >> interface % 64 & 1;
}

static inline bool fib_is_shut_down(const struct fib *fib, unsigned port)
{
    return fib->interfaces[port].is_shut_down;
}

/* The interface must be a port or a routed VLAN. */
static inline struct router_interface *fib_interface(const struct fib *fib, unsigned interface)
{
    unsigned vlan = interface_vlan(interface);

    return &fib->interfaces[vlan ? fib->vlan_interfaces[vlan] - 1U : interface];
}

bool fib_has_virtual_mac(const struct fib *fib, unsigned interface, uint64_t mac_word);

/* Returns interface `n`, counting the ports first and then the VLANs. */
static inline const struct interface_config *nth_interface(const struct config *config, unsigned n)
{
    return n < config->port_count ? &config->ports[n].l3
                                  : &config->vlans[n - config->port_count].l3;
}

static inline uint16_t nth_interface_number(const struct config *config, unsigned n)
{
    return interface_of(n, n < config->port_count ? 0 : config->vlans[n - config->port_count].id);
}

static inline bool carries_vlan(const struct port_config *port, unsigned vlan)
{
    return !port->l3.address_count &&
           (port->vlan == vlan || port->trunk[vlan / 64] >> vlan % 64 & 1);
}

/* Null unless the interface is routed. */
const struct interface_config *interface_config(const struct config *config, unsigned interface);

bool interfaces_equal(const struct interface_config *a, const struct interface_config *b);

/* Whether one switch has the same ports in both, with the same VLANs and MTUs. */
bool port_vlans_equal(const struct config *a, const struct config *b);

/* A VLAN interface's MTU is the highest of its ports'. */
uint32_t interface_mtu(const struct config *config, unsigned interface);

/* The interface whose configured subnet holds `address`, or NO_INTERFACE. */
uint16_t interface_toward(const struct config *config, const struct ip_address *address);

/* As interface_toward; but with a zone that is not null or empty, the routed interface so named. */
uint16_t interface_in_zone(const struct config *config, const struct ip_address *address,
                           const char *zone);

/* The index of an address in a small direct-mapped cache. */
static inline uint8_t address_slot(const struct ip_address *address)
{
    return (uint8_t)mix64(load64(address->bytes) + mix64(load64(address->bytes + 8)));
}

/* Recent answers of interface_toward, for one configuration. Starts zeroed. */
struct interface_cache {
    struct path slots[UINT8_MAX + 1];
};

/* The interface of a configured route's next hop. */
uint16_t next_hop_interface(struct interface_cache *cache, const struct config *config,
                            const struct route_config *route, unsigned n);

/*
 * Whether two configurations of one switch are sure to give the same FIB. It reads no route or
 * neighbour, so tables that are equal but were read twice count as different.
 */
bool fib_inputs_equal(const struct config *a, const struct config *b);

/*
 * Builds a FIB from the configuration and from `kernel`, which may be null. If both have a prefix
 * or neighbour, the configuration wins. Members that are in `previous`, which may be null, keep
 * their member_since. It only reads its arguments, so any thread may call.
 */
int fib_build(const struct config *config, const struct kernel_routes *kernel,
              const struct fib *previous, struct fib **fib, struct error *error);
void fib_free(struct fib *fib);

/* Makes the spans from the routes. For fib_build. */
bool fib_flatten(struct fib *fib);

/* The longest match for the address at `bytes`, or null. */
const struct route *fib_lookup(const struct fib *fib, unsigned version, const uint8_t *bytes);

/* The route for exactly this prefix, or null. */
const struct route *fib_route(const struct fib *fib, const struct ip_prefix *prefix);

/* The route's member whose hop has this id, or null. */
const struct member *route_member(const struct route *route, uint32_t hop_id);

/* The neighbour with this address on this interface, or null. */
const struct hop *fib_hop(const struct fib *fib, const struct ip_address *address,
                          unsigned interface);

/* Whether the prefix lies within multicast, loopback or link-local addresses. */
bool prefix_is_unroutable(const struct ip_prefix *prefix);

/* Compares hops in the order of fib->hops. */
int hop_compare(const void *a, const void *b);

/* Warns of configured next hops and neighbours that cannot be used. */
void fib_warn(const struct fib *fib, const struct config *config, const struct notifier *notifier);
