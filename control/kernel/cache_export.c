/* Exports the kernel cache to the switch, choosing one route for each prefix. */
#include "control/kernel/cache.h"

#include <net/if.h>
#include <stdlib.h>

#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "lib/config/codecs.h"

/* A tap, or a macvlan on one. */
struct tap_link {
    uint32_t index;
    uint16_t interface;
    bool enabled; /* the user has not set it down */
    bool is_virtual;
};

struct cache_export {
    const struct kernel_cache *cache;
    const struct tables *tables;
    struct kernel_routes *exported;
    struct tap_link links[MAX_PORTS + MAX_ROUTED_VLANS + MAX_VIRTUAL_MACS];
    size_t link_count;
    size_t path_capacity;
    bool failed;
    enum kernel_cache_table table; /* that it has come to */
    struct kernel_cursor at;
};

/* One of the kernel's routes, in the switch's terms. */
struct route_candidate {
    enum route_kind kind;
    bool foreign; /* it has a path that the switch cannot take */
    bool live;
    unsigned path_count;
    struct path paths[MAX_NEXT_HOPS];
};

static int compare_links(const void *a, const void *b)
{
    uint32_t x = ((const struct tap_link *)a)->index, y = ((const struct tap_link *)b)->index;

    return (x > y) - (x < y);
}

static const struct tap_link *find_link(const struct cache_export *export, uint32_t index)
{
    return bsearch(&(struct tap_link){.index = index}, export->links, export->link_count,
                   sizeof(export->links[0]), compare_links);
}

/*
 * Paths with a gateway share the traffic. A connected path is used alone, and only if no path has a
 * gateway.
 */
static void add_path(const struct cache_export *export, struct route_candidate *route,
                     const struct kernel_path *path, uint8_t extra_weight)
{
    const struct tap_link *link = find_link(export, path->index);

    route->foreign |= !link || path->encapsulated;
    if (!link || path->encapsulated || !link->enabled || path->dead)
        return;
    if (!path->gateway.version && route->path_count &&
        (route->kind == ROUTE_GATEWAY || route->live))
        return;
    if (route->kind != ROUTE_GATEWAY) {
        route->path_count = 0;
        route->live = false;
    }
    route->kind = path->gateway.version ? ROUTE_GATEWAY : ROUTE_CONNECTED;
    route->live |= interface_is_up(export->tables, link->interface);
    route->paths[route->path_count++] = (struct path){path->gateway, extra_weight, link->interface};
}

static void add_nexthop(const struct cache_export *export, struct route_candidate *route,
                        uint32_t id, uint8_t extra_weight)
{
    const struct kernel_entry *nexthop =
        kernel_cache_find(export->cache, KERNEL_NEXTHOPS, NULL, id);

    if (nexthop && nexthop->type == RTN_BLACKHOLE)
        route->foreign = true;
    else if (nexthop && !nexthop->group)
        add_path(export, route, &nexthop->paths[0], extra_weight);
}

/* False if the route has no usable path and must be ignored. */
static bool translate(const struct cache_export *export, const struct kernel_entry *entry,
                      struct route_candidate *route)
{
    const struct kernel_entry *group =
        entry->nexthop ? kernel_cache_find(export->cache, KERNEL_NEXTHOPS, NULL, entry->nexthop)
                       : NULL;

    route->kind = entry->type == RTN_LOCAL ? ROUTE_LOCAL
                  : entry->type == RTN_UNREACHABLE || entry->type == RTN_PROHIBIT
                      ? ROUTE_UNREACHABLE
                      : ROUTE_DISCARD;
    route->foreign = route->live = false;
    route->path_count = 0;
    if (entry->type != RTN_UNICAST)
        return entry->type != RTN_THROW;
    for (unsigned n = 0; n < entry->path_count; n++)
        add_path(export, route, &entry->paths[n], entry->paths[n].extra_weight);
    for (unsigned n = 0; group && group->group && n < group->path_count; n++)
        add_nexthop(export, route, group->paths[n].index, group->paths[n].extra_weight);
    if (group && !group->group)
        add_nexthop(export, route, entry->nexthop, 0);
    return route->path_count || route->foreign;
}

/* Routes that follow each other mostly have the same paths, and then share them. */
static uint32_t store_paths(struct cache_export *export, const struct route_candidate *route)
{
    struct kernel_routes *exported = export->exported;
    size_t count = route->path_count, bytes = count * sizeof(route->paths[0]);

    if (exported->path_count >= count &&
        !memcmp(&exported->paths[exported->path_count - count], route->paths, bytes))
        return (uint32_t)(exported->path_count - count);
    if (exported->path_count + count > export->path_capacity) {
        struct path *more = reallocarray(exported->paths, 2 * export->path_capacity, sizeof(*more));

        if (!more) {
            export->failed = true;
            return 0;
        }
        exported->paths = more;
        export->path_capacity *= 2;
    }
    memcpy(&exported->paths[exported->path_count], route->paths, bytes);
    exported->path_count += count;
    return (uint32_t)(exported->path_count - count);
}

/* The lowest metric that has a link up wins. With none, Linux tries a shorter prefix. */
static void export_route(struct cache_export *export, const struct kernel_entry *entry)
{
    struct kernel_routes *exported = export->exported;
    bool same_prefix =
        exported->route_count && !memcmp(&exported->routes[exported->route_count - 1].prefix,
                                         &entry->prefix, sizeof(entry->prefix));
    struct route_candidate route;

    if (entry->is_static || same_prefix || !translate(export, entry, &route) ||
        (route.path_count && !route.live))
        return;
    exported->routes[exported->route_count++] =
        (struct kernel_route){entry->prefix, route.kind, (uint8_t)route.path_count,
                              store_paths(export, &route), (uint16_t)entry->mtu};
}

/* IPv4's broadcast address of the subnet, or IPv6's address of any of its routers (RFC 4291). */
static void export_broadcast(struct cache_export *export, const struct kernel_entry *entry)
{
    struct ip_address address = subnet_of(&entry->prefix).address;
    unsigned bits = address.version == 4 ? 32 : 128;

    if (entry->prefix.length + 2U > bits)
        return;
    for (unsigned bit = entry->prefix.length; address.version == 4 && bit < bits; bit++)
        address.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    export->exported->broadcasts[export->exported->broadcast_count++] = address;
}

static void export_address(struct cache_export *export, const struct kernel_entry *entry)
{
    struct kernel_routes *exported = export->exported;
    const struct tap_link *link = find_link(export, entry->number);
    bool is_shut_down = link && !link->enabled;

    /* Linux keeps IPv4 addresses in use on a link that is down. */
    if (prefix_is_unroutable(&(struct ip_prefix){entry->prefix.address, 128}) ||
        (is_shut_down && entry->prefix.address.version == 6))
        return;
    exported->addresses[exported->address_count++] = entry->prefix.address;
    if (link && link->enabled)
        export_broadcast(export, entry);
}

static void export_neighbor(struct cache_export *export, const struct kernel_entry *entry)
{
    const struct tap_link *link = find_link(export, entry->number);

    if (link && !link->is_virtual && !entry->is_static)
        export->exported->neighbors[export->exported->neighbor_count++] =
            (struct kernel_neighbor){entry->prefix.address, link->interface, entry->mac};
}

/* Each tap as the kernel has it, and the macvlans that are up on one: VRRP's backup has no carrier.
 */
static void export_links(struct cache_export *export)
{
    struct kernel_routes *exported = export->exported;
    size_t virtual_count = 0;

    for (const struct kernel_entry *entry =
             kernel_cache_seek(export->cache, KERNEL_LINKS, &(struct kernel_cursor){0});
         entry; entry = entry->next) {
        bool is_virtual = entry->stacking == STACKED_MACVLAN;
        const struct tap_link *tap = find_link(export, is_virtual ? entry->lower : entry->number);

        if (!tap || (is_virtual && (!(entry->state & IFF_LOWER_UP) || !tap->enabled ||
                                    virtual_count == MAX_VIRTUAL_MACS)))
            continue;
        exported->links[exported->link_count++] = (struct kernel_link){
            tap->interface, is_virtual, !tap->enabled, entry->mac, .mtu = entry->mtu};
        if (is_virtual)
            export->links[export->link_count + virtual_count++] =
                (struct tap_link){entry->number, tap->interface, true, true};
    }
    export->link_count += virtual_count;
    qsort(export->links, export->link_count, sizeof(export->links[0]), compare_links);
}

static bool prepare(struct cache_export *export, const uint32_t indexes[INTERFACES])
{
    const struct kernel_cache *cache = export->cache;
    struct kernel_routes *exported = export->exported;

    exported->addresses = calloc(cache->counts[KERNEL_ADDRESSES] + 1, sizeof(*exported->addresses));
    exported->routes = calloc(cache->counts[KERNEL_ROUTES] - cache->static_route_count + 1,
                              sizeof(*exported->routes));
    exported->neighbors = calloc(cache->counts[KERNEL_NEIGHBORS] + 1, sizeof(*exported->neighbors));
    exported->paths = calloc(export->path_capacity, sizeof(*exported->paths));
    exported->broadcasts =
        calloc(cache->counts[KERNEL_ADDRESSES] + 1, sizeof(*exported->broadcasts));
    exported->links = calloc(cache->counts[KERNEL_LINKS] + 1, sizeof(*exported->links));
    if (!exported->broadcasts || !exported->links || !exported->addresses || !exported->routes ||
        !exported->neighbors || !exported->paths)
        return false;
    for (uint16_t interface = 0; interface < INTERFACES; interface++) {
        uint32_t index = indexes[interface];

        exported->taps[interface] = index;
        if (index && export->link_count < MAX_PORTS + MAX_ROUTED_VLANS)
            export->links[export->link_count++] =
                (struct tap_link){index, interface, kernel_cache_link_is_up(cache, index), false};
    }
    qsort(export->links, export->link_count, sizeof(export->links[0]), compare_links);
    export_links(export);
    return true;
}

struct cache_export *kernel_export_begin(const struct kernel_cache *cache,
                                         const uint32_t indexes[INTERFACES])
{
    struct cache_export *export = calloc(1, sizeof(*export));

    if (!export)
        return NULL;
    export->cache = cache;
    export->exported = calloc(1, sizeof(*export->exported));
    export->path_capacity = MAX_NEXT_HOPS;
    if (export->exported && prepare(export, indexes))
        return export;
    kernel_routes_free(export->exported);
    free(export);
    return NULL;
}

bool kernel_export_continue(struct cache_export *export, const struct tables *tables)
{
    static void (*const exporters[KERNEL_TABLES])(struct cache_export *,
                                                  const struct kernel_entry *) = {
        [KERNEL_ADDRESSES] = export_address,
        [KERNEL_ROUTES] = export_route,
        [KERNEL_NEIGHBORS] = export_neighbor,
    };
    size_t left = KERNEL_SLICE_ENTRIES;

    export->tables = tables;
    for (; export->table < KERNEL_TABLES; export->table++) {
        const struct kernel_entry *entry =
            exporters[export->table] ? kernel_cache_seek(export->cache, export->table, &export->at)
                                     : NULL;

        for (; entry && left; entry = entry->next, left--)
            exporters[export->table](export, entry);
        export->at = kernel_cursor_at(entry);
        if (entry)
            return true;
    }
    return false;
}

struct kernel_routes *kernel_export_end(struct cache_export *export)
{
    struct kernel_routes *exported = export->exported;

    if (export->failed || export->table < KERNEL_TABLES) {
        kernel_routes_free(exported);
        exported = NULL;
    }
    free(export);
    return exported;
}
