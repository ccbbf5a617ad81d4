/* Merges the configuration and the kernel's routes into a FIB. */
#include "dataplane/l3/fib.h"

#include <stdlib.h>

#include "dataplane/l2/mac.h"
#include "lib/random.h"

static const struct ip_prefix unroutable[] = {
    {{4, {127}}, 8},         {{4, {224}}, 4},  {{4, {255, 255, 255, 255}}, 32},
    {{6, {0xfe, 0x80}}, 10}, {{6, {0xff}}, 8}, {{6, {0}}, 127},
    {{4, {0}}, 32},
};

static const struct kernel_routes no_kernel_routes;

struct fib_builder {
    struct fib *fib;
    const struct config *config;
    const struct kernel_routes *kernel;
    const struct fib *previous;
};

bool prefix_is_unroutable(const struct ip_prefix *prefix)
{
    for (size_t i = 0; i < ARRAY_SIZE(unroutable); i++)
        if (prefix->length >= unroutable[i].length &&
            prefix_contains(&unroutable[i], &prefix->address))
            return true;
    return false;
}

void kernel_routes_free(struct kernel_routes *kernel)
{
    if (!kernel)
        return;
    free(kernel->addresses);
    free(kernel->broadcasts);
    free(kernel->links);
    free(kernel->routes);
    free(kernel->paths);
    free(kernel->neighbors);
    free(kernel);
}

void fib_free(struct fib *fib)
{
    if (!fib)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(fib->spans); i++) {
        free(fib->spans[i].starts);
        free(fib->spans[i].routes);
    }
    free(fib->routes);
    free(fib->hops);
    free(fib->paths);
    free(fib->members);
    free(fib->unresolved);
    free(fib->interfaces);
    free(fib->virtual_macs);
    free(fib);
}

/* Sorts by `rank`, keeps the first of each run that `same` finds equal, and returns how many. */
static size_t sort_unique(void *items, size_t count, size_t size,
                          int (*rank)(const void *, const void *),
                          int (*same)(const void *, const void *))
{
    char *bytes = items;
    size_t kept = 0;

    qsort(items, count, size, rank);
    for (size_t i = 0; i < count; i++)
        if (!kept || same(bytes + (kept - 1) * size, bytes + i * size))
            memmove(bytes + kept++ * size, bytes + i * size, size);
    return kept;
}

static void follow_link(struct fib *fib, const struct kernel_link *link)
{
    struct router_interface *interface = fib_interface(fib, link->interface);

    if (link->is_virtual) {
        fib->virtual_macs[fib->virtual_mac_count++] =
            (struct virtual_mac){mac_word(&link->mac), link->interface};
        return;
    }
    if (mac_word(&link->mac))
        interface->mac = link->mac;
    if (link->mtu)
        interface->mtu = (uint32_t)min_u64(interface->mtu, link->mtu);
    interface->is_shut_down = link->is_shut_down;
    interface->mac_word = link->is_shut_down ? NO_MAC_WORD : mac_word(&interface->mac);
    interface->link = link;
}

static void add_interfaces(struct fib_builder *builder)
{
    const struct config *config = builder->config;
    const struct kernel_routes *kernel = builder->kernel;
    struct fib *fib = builder->fib;

    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        const struct interface_config *l3 = nth_interface(config, n);
        unsigned interface = nth_interface_number(config, n);

        fib->interfaces[n] = (struct router_interface){.mac_word = mac_word(&l3->mac),
                                                       .mac = l3->mac,
                                                       .mtu = interface_mtu(config, interface)};
        if (interface_vlan(interface))
            fib->vlan_interfaces[interface_vlan(interface)] = (uint16_t)(n + 1);
        if (kernel->taps[interface] && l3->address_count)
            fib->taps[interface / 64] |= UINT64_C(1) << interface % 64;
    }
    for (size_t i = 0; i < kernel->link_count; i++)
        if (fib_has_tap(fib, kernel->links[i].interface))
            follow_link(fib, &kernel->links[i]);
}

static void add_hop(struct fib_builder *builder, const struct kernel_neighbor *neighbor,
                    bool learnt)
{
    unsigned vlan = interface_vlan(neighbor->interface);

    if (!interface_config(builder->config, neighbor->interface))
        return;

    const struct router_interface *ours = fib_interface(builder->fib, neighbor->interface);
    if (ours->is_shut_down)
        return;

    /*
     * An address outside the interface's subnets, such as a link-local one, may be on several
     * links.
     */
    bool scoped = interface_toward(builder->config, &neighbor->address) != neighbor->interface;
    struct hop *hop = &builder->fib->hops[builder->fib->hop_count++];
    *hop = (struct hop){
        .port = vlan ? 0 : neighbor->interface,
        .vlan = (uint16_t)vlan,
        .mtu = ours->mtu,
        .id = (uint32_t)mix_bytes(scoped ? mix64(neighbor->interface + 1U) : 0, &neighbor->address,
                                  sizeof(neighbor->address)) |
              1,
        .address = neighbor->address,
        .learnt = learnt,
    };
    memcpy(hop->macs + ETH_DESTINATION, &neighbor->mac, sizeof(neighbor->mac));
    memcpy(hop->macs + ETH_SOURCE, &ours->mac, sizeof(ours->mac));
}

static int rank_hops(const void *a, const void *b)
{
    int order = hop_compare(a, b);

    return order ? order : ((const struct hop *)a)->learnt - ((const struct hop *)b)->learnt;
}

static void add_hops(struct fib_builder *builder)
{
    const struct config *config = builder->config;
    struct fib *fib = builder->fib;

    for (size_t i = 0; i < config->neighbor_count; i++) {
        const struct neighbor_config *given = &config->neighbors[i];
        struct kernel_neighbor neighbor = {
            given->address, interface_in_zone(config, &given->address, given->zone), given->mac};

        add_hop(builder, &neighbor, false);
    }
    for (size_t i = 0; i < builder->kernel->neighbor_count; i++)
        add_hop(builder, &builder->kernel->neighbors[i], true);
    fib->hop_count =
        sort_unique(fib->hops, fib->hop_count, sizeof(*fib->hops), rank_hops, hop_compare);
}

static struct route *add_route(struct fib *fib, struct ip_prefix prefix, enum route_kind kind)
{
    struct route *route = &fib->routes[fib->route_count++];

    for (unsigned bit = prefix.length; bit < 128; bit = (bit | 7) + 1)
        prefix.address.bytes[bit / 8] &= (uint8_t)(0xff00 >> bit % 8);
    *route = (struct route){.prefix = prefix, .kind = kind, .paths = &fib->paths[fib->path_count]};
    return route;
}

static void add_path(struct fib *fib, struct route *route, struct path path)
{
    fib->paths[fib->path_count++] = path;
    route->path_count++;
}

static struct route *add_host_route(struct fib *fib, const struct ip_address *address,
                                    enum route_kind kind)
{
    return add_route(fib, (struct ip_prefix){*address, address->version == 4 ? 32 : 128}, kind);
}

/* Whether an operator has taken a configured address out of use. */
static bool is_withdrawn(const struct kernel_link *link, const struct ip_prefix *address)
{
    for (unsigned i = 0; link && i < link->removed_count; i++)
        if (!memcmp(&link->removed[i], address, sizeof(*address)))
            return true;
    return link && link->is_shut_down;
}

/* As in Linux, a route goes when all of its interfaces are shut down. */
static void add_static_route(struct fib *fib, const struct config *config,
                             const struct route_config *given, struct interface_cache *interfaces)
{
    struct route *route =
        add_route(fib, given->prefix, given->next_hop_count ? ROUTE_GATEWAY : ROUTE_DISCARD);

    for (unsigned n = 0; n < given->next_hop_count; n++) {
        uint16_t interface = next_hop_interface(interfaces, config, given, n);

        if (interface == NO_INTERFACE || !fib_interface(fib, interface)->is_shut_down)
            add_path(fib, route,
                     (struct path){.gateway = given->next_hops[n], .interface = interface});
    }
    fib->route_count -= given->next_hop_count && !route->path_count;
}

static void add_configured_routes(struct fib *fib, const struct config *config)
{
    struct interface_cache interfaces = {0};

    for (size_t i = 0; i < ARRAY_SIZE(unroutable); i++)
        add_route(fib, unroutable[i], ROUTE_UNROUTABLE);
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        const struct interface_config *l3 = nth_interface(config, n);
        struct path link = {.interface = nth_interface_number(config, n)};

        for (unsigned i = 0; i < l3->address_count; i++) {
            if (ip_is_link_local(&l3->addresses[i].address) ||
                is_withdrawn(fib->interfaces[n].link, &l3->addresses[i]))
                continue;
            add_path(fib, add_route(fib, l3->addresses[i], ROUTE_CONNECTED), link);
            add_path(fib, add_host_route(fib, &l3->addresses[i].address, ROUTE_LOCAL), link);
        }
        fib->interfaces[n].link = NULL;
    }
    for (size_t i = 0; i < config->route_count; i++)
        add_static_route(fib, config, &config->routes[i], &interfaces);
}

static int compare_prefixes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ip_prefix)); /* route and kernel_route start with a prefix */
}

/* Of two routes with one prefix, the lower route_kind wins, and then the configured route. */
static int rank_routes(const void *a, const void *b)
{
    const struct route *x = a, *y = b;
    int order = compare_prefixes(a, b);

    return order ? order : x->kind != y->kind ? x->kind - y->kind : x->learnt - y->learnt;
}

/* The kernel's routes are sorted, and may be many, so they are merged in place from the end. */
static void merge_kernel_routes(struct fib *fib, const struct kernel_routes *kernel)
{
    size_t ours = fib->route_count, total = ours + kernel->route_count, at = total;

    for (size_t theirs = kernel->route_count; theirs;) {
        const struct kernel_route *route = &kernel->routes[theirs - 1];
        int order = ours ? compare_prefixes(&fib->routes[ours - 1], route) : -1;

        theirs -= order <= 0;
        if (order >= 0)
            fib->routes[--at] = fib->routes[--ours];
        else
            fib->routes[--at] = (struct route){.prefix = route->prefix,
                                               .kind = route->kind,
                                               .learnt = true,
                                               .path_count = route->path_count,
                                               .paths = &fib->paths[route->first_path],
                                               .mtu = route->mtu};
        if (route->mtu && (!fib->least_route_mtu || route->mtu < fib->least_route_mtu))
            fib->least_route_mtu = route->mtu;
    }
    memmove(&fib->routes[ours], &fib->routes[at], (total - at) * sizeof(*fib->routes));
    fib->route_count = ours + total - at;
}

static void add_routes(struct fib_builder *builder)
{
    const struct kernel_routes *kernel = builder->kernel;
    struct fib *fib = builder->fib;

    for (; fib->path_count < kernel->path_count; fib->path_count++)
        fib->paths[fib->path_count] = kernel->paths[fib->path_count];
    add_configured_routes(fib, builder->config);
    for (size_t i = 0; i < kernel->address_count; i++)
        add_host_route(fib, &kernel->addresses[i], ROUTE_LOCAL)->learnt = true;
    for (size_t i = 0; i < kernel->broadcast_count; i++)
        add_host_route(fib, &kernel->broadcasts[i], ROUTE_BROADCAST)->learnt = true;
    fib->route_count = sort_unique(fib->routes, fib->route_count, sizeof(*fib->routes), rank_routes,
                                   compare_prefixes);
    merge_kernel_routes(fib, kernel);
}

/*
 * Returns the route that covered this route's addresses in `previous`. `*next` is a cursor there.
 */
static const struct route *predecessor(const struct fib *previous, const struct route *route,
                                       size_t *next)
{
    const struct ip_address *first = &route->prefix.address;
    int order = -1;

    if (!previous)
        return NULL;
    while (*next < previous->route_count &&
           (order = compare_prefixes(&previous->routes[*next], route)) < 0)
        ++*next;
    return order ? fib_lookup(previous, first->version, first->bytes) : &previous->routes[*next];
}

static void add_members(struct fib_builder *builder, struct route *route, const struct route *was)
{
    struct fib *fib = builder->fib;

    route->members = &fib->members[fib->member_count];
    for (const struct path *path = route->paths; path < route->paths + route->path_count; path++) {
        const struct hop *hop = fib_hop(fib, &path->gateway, path->interface);
        const struct member *old = hop && was ? route_member(was, hop->id) : NULL;

        if (path->interface < INTERFACES)
            fib->gateways[path->interface / 64] |= UINT64_C(1) << path->interface % 64;
        route->weighted |= path->extra_weight != route->paths[0].extra_weight;
        if (!hop || route_member(route, hop->id))
            continue;
        fib->members[fib->member_count++] = (struct member){
            hop, old ? member_since(builder->previous, old) : 0, path->extra_weight + 1U};
        route->member_count++;
        if (!hop->vlan)
            portset_add(&fib->member_ports, hop->port);
    }
}

static int compare_paths(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct path));
}

/* Routes mostly share their gateways, so `recent` keeps most repeats out of the sort. */
static bool list_unresolved(struct fib *fib)
{
    struct path recent[UINT8_MAX + 1] = {0};
    size_t capacity = 0;

    for (const struct path *each = fib->paths; each < fib->paths + fib->path_count; each++) {
        const struct path path = {.gateway = each->gateway, .interface = each->interface};

        if (!path.gateway.version || !fib_has_tap(fib, path.interface))
            continue;

        struct path *slot = &recent[address_slot(&path.gateway)];
        if (!compare_paths(slot, &path))
            continue;
        *slot = path;
        if (fib_hop(fib, &path.gateway, path.interface))
            continue;
        if (fib->unresolved_count == capacity) {
            capacity = max_u64(2 * capacity, MAX_NEXT_HOPS);

            struct path *more = reallocarray(fib->unresolved, capacity, sizeof(*more));
            if (!more)
                return false;
            fib->unresolved = more;
        }
        fib->unresolved[fib->unresolved_count++] = path;
    }
    if (fib->unresolved)
        fib->unresolved_count = sort_unique(fib->unresolved, fib->unresolved_count,
                                            sizeof(struct path), compare_paths, compare_paths);
    return true;
}

static bool allocate(struct fib *fib, const struct config *config,
                     const struct kernel_routes *kernel)
{
    size_t connected = 0, next_hops = 0, members = 0;

    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++)
        connected += 2 * (size_t)nth_interface(config, n)->address_count;
    for (size_t i = 0; i < config->route_count; i++)
        next_hops += config->routes[i].next_hop_count;
    for (size_t i = 0; i < kernel->route_count; i++)
        members += kernel->routes[i].path_count;
    fib->routes = calloc(ARRAY_SIZE(unroutable) + connected + config->route_count +
                             kernel->address_count + kernel->broadcast_count + kernel->route_count,
                         sizeof(*fib->routes));
    fib->hops = calloc(config->neighbor_count + kernel->neighbor_count + 1, sizeof(*fib->hops));
    fib->paths = calloc(connected + next_hops + kernel->path_count + 1, sizeof(*fib->paths));
    fib->members = calloc(next_hops + members + 1, sizeof(*fib->members));
    fib->interfaces = calloc(config->port_count + config->vlan_count + 1, sizeof(*fib->interfaces));
    fib->virtual_macs = calloc(kernel->link_count + 1, sizeof(*fib->virtual_macs));
    return fib->routes && fib->hops && fib->paths && fib->members && fib->interfaces &&
           fib->virtual_macs;
}

static bool fill(struct fib_builder *builder)
{
    const struct config *config = builder->config;
    struct fib *fib = builder->fib;
    size_t next = 0;

    if (!allocate(fib, config, builder->kernel))
        return false;
    add_interfaces(builder);
    if (builder->previous)
        memcpy(fib->gateways, builder->previous->gateways, sizeof(fib->gateways));
    for (unsigned port = 0; port < config->port_count; port++)
        if (config->ports[port].is_vacant)
            fib->gateways[port / 64] &= ~(UINT64_C(1) << port % 64);
    add_hops(builder);
    add_routes(builder);
    for (struct route *route = fib->routes; route < fib->routes + fib->route_count; route++)
        if (route->kind == ROUTE_GATEWAY)
            add_members(builder, route, predecessor(builder->previous, route, &next));
    return list_unresolved(fib) && fib_flatten(fib);
}

int fib_build(const struct config *config, const struct kernel_routes *kernel,
              const struct fib *previous, struct fib **fib, struct error *error)
{
    struct fib_builder builder = {calloc(1, sizeof(struct fib)), config,
                                  kernel ? kernel : &no_kernel_routes, previous};

    if (!builder.fib || !fill(&builder)) {
        fib_free(builder.fib);
        return error_no_memory(error);
    }
    *fib = builder.fib;
    return 0;
}
