#include "dataplane/l3/fib.h"

#include <stdlib.h>

#include "lib/config/codecs.h"

#define MAX_WARNINGS 8
#define EMPTY_VLAN_MTU 1500

typedef unsigned __int128 u128;

/* Addresses of both versions are numbers aligned at the top, so prefixes mean the same in each. */
static u128 number_of(unsigned version, const uint8_t *bytes)
{
    if (version == 4)
        return (u128)load_be32(bytes) << 96;
    return (u128)__builtin_bswap64(load64(bytes)) << 64 | __builtin_bswap64(load64(bytes + 8));
}

static u128 first_of(const struct route *route)
{
    return number_of(route->prefix.address.version, route->prefix.address.bytes);
}

static u128 last_of(const struct route *route)
{
    unsigned length = route->prefix.length;

    return first_of(route) | (length == 128 ? 0 : ~(u128)0 >> length);
}

const struct route *fib_lookup(const struct fib *fib, unsigned version, const uint8_t *bytes)
{
    const struct spans *spans = &fib->spans[version == 6];
    u128 number = number_of(version, bytes);
    size_t at = 0;

    for (size_t count = spans->count; count > 1; count -= count / 2)
        at += spans->starts[at + count / 2] <= number ? count / 2 : 0;
    return spans->routes[at];
}

const struct member *route_member(const struct route *route, uint32_t hop_id)
{
    for (unsigned i = 0; i < route->member_count; i++)
        if (route->members[i].hop->id == hop_id)
            return &route->members[i];
    return NULL;
}

static int compare_prefix(const void *prefix, const void *route)
{
    return memcmp(prefix, &((const struct route *)route)->prefix, sizeof(struct ip_prefix));
}

const struct route *fib_route(const struct fib *fib, const struct ip_prefix *prefix)
{
    return bsearch(prefix, fib->routes, fib->route_count, sizeof(*fib->routes), compare_prefix);
}

int hop_compare(const void *a, const void *b)
{
    const struct hop *x = a, *y = b;
    int order = ip_compare(&x->address, &y->address);

    return order ? order : interface_of(x->port, x->vlan) - interface_of(y->port, y->vlan);
}

const struct hop *fib_hop(const struct fib *fib, const struct ip_address *address,
                          unsigned interface)
{
    const struct hop wanted = {.address = *address, .port = (uint16_t)interface};

    return bsearch(&wanted, fib->hops, fib->hop_count, sizeof(*fib->hops), hop_compare);
}

bool fib_has_virtual_mac(const struct fib *fib, unsigned interface, uint64_t mac_word)
{
    for (size_t i = 0; i < fib->virtual_mac_count; i++)
        if (fib->virtual_macs[i].mac_word == mac_word &&
            fib->virtual_macs[i].interface == interface)
            return true;
    return false;
}

const struct interface_config *interface_config(const struct config *config, unsigned interface)
{
    if (interface < config->port_count)
        return config->ports[interface].l3.address_count ? &config->ports[interface].l3 : NULL;
    for (unsigned i = 0; i < config->vlan_count; i++)
        if (config->vlans[i].id == interface_vlan(interface))
            return &config->vlans[i].l3;
    return NULL;
}

uint32_t interface_mtu(const struct config *config, unsigned interface)
{
    uint64_t mtu = 0;

    if (interface < config->port_count)
        return (uint32_t)config->ports[interface].mtu;
    for (unsigned port = 0; port < config->port_count; port++)
        if (carries_vlan(&config->ports[port], interface_vlan(interface)))
            mtu = max_u64(mtu, config->ports[port].mtu);
    return mtu ? (uint32_t)mtu : EMPTY_VLAN_MTU;
}

uint16_t interface_toward(const struct config *config, const struct ip_address *address)
{
    if (ip_is_link_local(address))
        return NO_INTERFACE;
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        const struct interface_config *interface = nth_interface(config, n);

        for (unsigned i = 0; i < interface->address_count; i++)
            if (prefix_contains(&interface->addresses[i], address))
                return nth_interface_number(config, n);
    }
    return NO_INTERFACE;
}

uint16_t interface_in_zone(const struct config *config, const struct ip_address *address,
                           const char *zone)
{
    unsigned port, vlan;

    if (!zone || !*zone)
        return interface_toward(config, address);
    return zone_find(config, zone, &port, &vlan) &&
                   interface_config(config, interface_of(port, vlan))
               ? interface_of(port, vlan)
               : NO_INTERFACE;
}

uint16_t next_hop_interface(struct interface_cache *cache, const struct config *config,
                            const struct route_config *route, unsigned n)
{
    const struct ip_address *address = &route->next_hops[n];
    struct path *slot = &cache->slots[address_slot(address)];

    if (route->zones)
        return interface_in_zone(config, address, route->zones[n].text);
    if (ip_compare(&slot->gateway, address))
        *slot = (struct path){.gateway = *address, .interface = interface_toward(config, address)};
    return slot->interface;
}

bool interfaces_equal(const struct interface_config *a, const struct interface_config *b)
{
    return !memcmp(&a->mac, &b->mac, sizeof(a->mac)) && a->address_count == b->address_count &&
           !memcmp(a->addresses, b->addresses, a->address_count * sizeof(a->addresses[0]));
}

bool port_vlans_equal(const struct config *a, const struct config *b)
{
    if (!config_same_ports(a, b))
        return false;
    for (unsigned port = 0; port < a->port_count; port++) {
        const struct port_config *x = &a->ports[port], *y = &b->ports[port];

        if (x->mtu != y->mtu || x->vlan != y->vlan || memcmp(x->trunk, y->trunk, sizeof(x->trunk)))
            return false;
    }
    return true;
}

bool fib_inputs_equal(const struct config *a, const struct config *b)
{
    if (a->route_count != b->route_count || (a->route_count && a->routes != b->routes) ||
        a->neighbor_count != b->neighbor_count ||
        (a->neighbor_count && a->neighbors != b->neighbors) || a->vlan_count != b->vlan_count ||
        !config_same_ports(a, b))
        return false;

    bool same_mtus = port_vlans_equal(a, b);
    for (unsigned n = 0; n < a->port_count + a->vlan_count; n++) {
        unsigned interface = nth_interface_number(a, n);

        if (interface != nth_interface_number(b, n) ||
            !interfaces_equal(nth_interface(a, n), nth_interface(b, n)) ||
            (!same_mtus && nth_interface(a, n)->address_count &&
             interface_mtu(a, interface) != interface_mtu(b, interface)))
            return false;
    }
    return true;
}

static void start_span(struct spans *spans, u128 start, const struct route *route)
{
    if (spans->count && spans->starts[spans->count - 1] == start)
        spans->count--;
    spans->starts[spans->count] = start;
    spans->routes[spans->count++] = route;
}

/* The prefixes that hold the address which the sweep has reached, outermost first. */
struct prefix_stack {
    const struct route *open[130]; /* open[0] is null: no route */
    unsigned depth;
};

static void close_before(struct spans *spans, struct prefix_stack *nest, u128 number)
{
    while (nest->depth && last_of(nest->open[nest->depth]) < number) {
        u128 after = last_of(nest->open[nest->depth--]) + 1;

        start_span(spans, after, nest->open[nest->depth]);
    }
}

static bool flatten(struct spans *spans, const struct route *routes, size_t count)
{
    struct prefix_stack nest = {0};

    spans->starts = calloc(2 * count + 1, sizeof(*spans->starts));
    spans->routes = calloc(2 * count + 1, sizeof(const struct route *));
    if (!spans->starts || !spans->routes)
        return false;
    start_span(spans, 0, NULL);
    for (const struct route *route = routes; route < routes + count; route++) {
        close_before(spans, &nest, first_of(route));
        nest.open[++nest.depth] = route;
        start_span(spans, first_of(route), route);
    }
    close_before(spans, &nest, ~(u128)0);
    return true;
}

bool fib_flatten(struct fib *fib)
{
    size_t ipv4 = 0;

    while (ipv4 < fib->route_count && fib->routes[ipv4].prefix.address.version == 4)
        ipv4++;
    return flatten(&fib->spans[0], fib->routes, ipv4) &&
           flatten(&fib->spans[1], fib->routes + ipv4, fib->route_count - ipv4);
}

static const char *why_unreachable(const struct ip_address *address, const char *zone)
{
    if (zone && *zone)
        return "on an interface that has no address";
    return ip_is_link_local(address) ? "link-local and names no port, as in fe80::2%PORT"
                                     : "on no connected subnet";
}

void fib_warn(const struct fib *fib, const struct config *config, const struct notifier *notifier)
{
    struct interface_cache interfaces = {0};
    size_t found = 0;

    for (size_t i = 0; i < config->neighbor_count; i++) {
        const struct neighbor_config *given = &config->neighbors[i];

        if (interface_in_zone(config, &given->address, given->zone) == NO_INTERFACE &&
            ++found <= MAX_WARNINGS)
            notify(notifier, "neighbour %s is %s, so it is not used",
                   zoned_text(&given->address, given->zone).text,
                   why_unreachable(&given->address, given->zone));
    }
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];

        for (unsigned n = 0; n < route->next_hop_count; n++) {
            const struct ip_address *address = &route->next_hops[n];
            uint16_t interface = next_hop_interface(&interfaces, config, route, n);

            if (!fib_has_tap(fib, interface) && !fib_hop(fib, address, interface) &&
                ++found <= MAX_WARNINGS)
                notify(notifier, "next hop %s of route %s is %s, so it is not used",
                       zoned_text(address, next_hop_zone(route, n)).text,
                       prefix_text(&route->prefix).text,
                       interface != NO_INTERFACE
                           ? "not in [neighbors]"
                           : why_unreachable(address, next_hop_zone(route, n)));
        }
    }
    if (found > MAX_WARNINGS)
        notify(notifier, "%zu more next hops or neighbours are not used", found - MAX_WARNINGS);
}
