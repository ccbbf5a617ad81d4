/* Resolves [routes] and [neighbors], and checks them against the interfaces' addresses. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/config/schema.h"
#include "lib/config/store.h"

/* Orders by network, then the wider first. For any struct that starts with a prefix. */
static int compare_subnets(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ip_prefix));
}

/* For any struct that starts with an address. */
static int compare_addresses(const void *a, const void *b)
{
    return ip_compare(a, b);
}

static void add_connected(struct store *store, const struct interface_config *l3,
                          const char *section)
{
    for (unsigned i = 0; i < l3->address_count; i++) {
        if (ip_is_link_local(&l3->addresses[i].address))
            continue; /* every link has that subnet */
        store->connected[store->connected_count++] =
            (struct connected_subnet){subnet_of(&l3->addresses[i]), l3->addresses[i].address,
                                      store_entry(store, section, "address")};
    }
}

static int list_connected(struct store *store, struct error *error)
{
    const struct config *config = &store->config;
    size_t count = 0;

    for (unsigned i = 0; i < config->port_count; i++)
        count += config->ports[i].l3.address_count;
    for (unsigned i = 0; i < config->vlan_count; i++)
        count += config->vlans[i].l3.address_count;
    store->connected = calloc(max_u64(count, 1), sizeof(*store->connected));
    if (!store->connected)
        return error_no_memory(error);
    for (const struct port_config *port = config->ports; port < config->ports + config->port_count;
         port++)
        add_connected(store, &port->l3, section_text(SECTION_PORT, port->name, 0).text);
    for (const struct vlan_config *vlan = config->vlans; vlan < config->vlans + config->vlan_count;
         vlan++)
        add_connected(store, &vlan->l3, section_text(SECTION_VLAN, NULL, vlan->id).text);
    qsort(store->connected, store->connected_count, sizeof(*store->connected), compare_subnets);
    return 0;
}

/* Subnets nest or are apart, so in sorted order all that overlap one come right after it. */
static int check_overlaps(const struct store *store, struct error *error)
{
    const struct connected_subnet *outer = store->connected;

    for (size_t i = 1; i < store->connected_count; i++) {
        const struct connected_subnet *inner = &store->connected[i];

        if (!prefix_contains(&outer->subnet, &inner->subnet.address))
            outer = inner;
        else if (outer->entry != inner->entry)
            return ini_refuse(&store->ini, ini_later(outer->entry, inner->entry), error,
                              "the subnet %s of [%s] overlaps %s of [%s]",
                              prefix_text(&inner->subnet).text, inner->entry->section->name,
                              prefix_text(&outer->subnet).text, outer->entry->section->name);
    }
    return 0;
}

/* Returns 0, with a table of `count` items of `item_bytes`, and `extra_bytes` after them. */
static int table_new(struct shared_table **table, size_t count, size_t item_bytes,
                     size_t extra_bytes, struct error *error)
{
    *table = calloc(1, sizeof(**table) + count * item_bytes + extra_bytes);
    if (!*table)
        return error_no_memory(error);
    (*table)->holders = 1;
    return 0;
}

static struct shared_table *table_hold(struct shared_table *table)
{
    atomic_fetch_add(&table->holders, 1);
    return table;
}

void shared_table_release(struct shared_table *table)
{
    assert(!table || table->holders > 0);
    if (table && atomic_fetch_sub(&table->holders, 1) == 1)
        free(table);
}

/* `zones` has room for the route's, if it has any. */
static int parse_next_hops(const char *text, struct route_config *route, struct ip_address *hops,
                           struct address_zone *zones, struct error *error)
{
    struct ini_name item;

    route->next_hops = hops;
    route->zones = strchr(text, '%') ? zones : NULL;
    if (strcasecmp(text, "drop") == 0)
        return 0;
    while (list_next(&text, &item)) {
        unsigned n = route->next_hop_count;
        struct ip_address *hop = &hops[n];
        struct address_zone zone;

        if (route->next_hop_count++ == MAX_NEXT_HOPS)
            return error_set(error, EINVAL, "there are more than %d next hops", MAX_NEXT_HOPS);
        if (zoned_parse(item.text, hop, &zone, error))
            return -EINVAL;
        if (route->zones)
            zones[n] = zone;
        if (hop->version != route->prefix.address.version && !*zone.text)
            return error_set(error, EINVAL, "the next hop %s is not IPv%u, as the prefix is",
                             item.text, route->prefix.address.version);
        for (unsigned other = 0; other < n; other++) {
            if (ip_compare(&hops[other], hop) == 0 &&
                strcasecmp(next_hop_zone(route, other), zone.text) == 0)
                return error_set(error, EINVAL, "the next hop %s is listed twice", item.text);
        }
    }
    return route->next_hop_count ? 0 : error_set(error, EINVAL, "needs next hops, or drop");
}

static int read_routes(struct store *store, const struct ini_section *section, struct error *error)
{
    struct ini_name item;
    size_t count = 0;
    size_t hop_count = 0, zone_count = 0;

    for (const struct ini_entry *entry = NULL; (entry = ini_next(section, entry));) {
        const char *at = entry->value;
        bool has_zones = strchr(at, '%');

        if (count++ == MAX_ROUTES)
            return ini_refuse(&store->ini, entry, error, "there are more than %d routes",
                              MAX_ROUTES);
        for (unsigned i = 0; i < MAX_NEXT_HOPS && list_next(&at, &item); i++) {
            hop_count++;
            zone_count += has_zones;
        }
    }
    if (table_new(&store->routes, count, sizeof(struct route_config),
                  hop_count * sizeof(struct ip_address) + zone_count * sizeof(struct address_zone),
                  error))
        return -ENOMEM;

    struct route_config *routes = (struct route_config *)store->routes->items;
    struct ip_address *hops = (struct ip_address *)(routes + count);
    struct address_zone *zones = (struct address_zone *)(hops + hop_count);
    for (const struct ini_entry *entry = NULL; (entry = ini_next(section, entry));) {
        struct route_config *route = &routes[store->routes->count++];

        if (ini_check_whole(entry, error) || prefix_parse(entry->key, &route->prefix, error) ||
            parse_next_hops(entry->value, route, hops, zones, error))
            return ini_blame(&store->ini, entry, error);
        hops += route->next_hop_count;
        zones += route->zones ? route->next_hop_count : 0;
    }
    assert(hops <= (struct ip_address *)(routes + count) + hop_count);
    return 0;
}

static int read_neighbors(struct store *store, const struct ini_section *section,
                          struct error *error)
{
    if (table_new(&store->neighbors, section ? section->entry_count : 0,
                  sizeof(struct neighbor_config), 0, error))
        return -ENOMEM;

    struct neighbor_config *neighbors = (struct neighbor_config *)store->neighbors->items;
    for (const struct ini_entry *entry = NULL; (entry = ini_next(section, entry));) {
        struct neighbor_config *neighbor = &neighbors[store->neighbors->count];
        struct address_zone zone;

        if (store->neighbors->count++ == MAX_NEIGHBORS)
            return ini_refuse(&store->ini, entry, error, "there are more than %d neighbours",
                              MAX_NEIGHBORS);
        if (zoned_parse(entry->key, &neighbor->address, &zone, error) ||
            mac_codec.parse(entry->value, &neighbor->mac, error))
            return ini_blame(&store->ini, entry, error);
        /* Whatever shares this table shares the section too. */
        neighbor->zone = *zone.text ? strchr(entry->key, '%') + 1 : NULL;
    }
    qsort(neighbors, store->neighbors->count, sizeof(*neighbors), compare_addresses);
    return 0;
}

static const struct ini_entry *route_entry(const struct store *store,
                                           const struct route_config *route)
{
    return store_entry(store, "routes", prefix_text(&route->prefix).text);
}

/* One of the switch's addresses, in an array sorted by compare_addresses. */
struct own_address {
    struct ip_address address;
    const struct ini_entry *entry;
};

static int check_zone(const struct store *store, const char *zone, struct error *error)
{
    unsigned port, vlan;

    if (!zone || !*zone || zone_find(&store->config, zone, &port, &vlan))
        return 0;
    return store_no_such_port(store, zone, error);
}

static int check_route(const struct store *store, const struct own_address *own,
                       const struct route_config *route, struct error *error)
{
    const struct connected_subnet *connected =
        bsearch(&route->prefix, store->connected, store->connected_count, sizeof(*connected),
                compare_subnets);

    if (connected)
        return ini_refuse(&store->ini, ini_later(route_entry(store, route), connected->entry),
                          error, "%s is both a route and the connected subnet of [%s]",
                          prefix_text(&route->prefix).text, connected->entry->section->name);
    for (unsigned i = 0; i < route->next_hop_count; i++) {
        const struct own_address *found = bsearch(&route->next_hops[i], own, store->connected_count,
                                                  sizeof(*own), compare_addresses);

        if (check_zone(store, next_hop_zone(route, i), error))
            return ini_blame(&store->ini, route_entry(store, route), error);
        if (found)
            return ini_refuse(&store->ini, ini_later(route_entry(store, route), found->entry),
                              error, "the next hop %s of %s is the switch's own address, on [%s]",
                              ip_text(&found->address).text, prefix_text(&route->prefix).text,
                              found->entry->section->name);
    }
    return 0;
}

static int check_routes(const struct store *store, struct error *error)
{
    struct own_address *own = calloc(max_u64(store->connected_count, 1), sizeof(*own));
    int result = 0;

    if (!own)
        return error_no_memory(error);
    for (size_t i = 0; i < store->connected_count; i++)
        own[i] = (struct own_address){store->connected[i].address, store->connected[i].entry};
    qsort(own, store->connected_count, sizeof(*own), compare_addresses);
    for (size_t i = 0; i < store->config.route_count && !result; i++)
        result = check_route(store, own, &store->config.routes[i], error);
    free(own);
    return result;
}

static int check_neighbors(const struct store *store, struct error *error)
{
    for (size_t i = 0; i < store->connected_count; i++) {
        const struct connected_subnet *own = &store->connected[i];
        const struct ini_entry *entry =
            store_entry(store, "neighbors", ip_text(&own->address).text);

        if (entry)
            return ini_refuse(&store->ini, ini_later(entry, own->entry), error,
                              "the neighbour %s is the switch's own address, on [%s]", entry->key,
                              own->entry->section->name);
    }
    for (size_t i = 0; i < store->config.neighbor_count; i++) {
        const struct neighbor_config *neighbor = &store->config.neighbors[i];

        if (check_zone(store, neighbor->zone, error))
            return ini_blame(&store->ini,
                             store_entry(store, "neighbors",
                                         zoned_text(&neighbor->address, neighbor->zone).text),
                             error);
    }
    return 0;
}

static bool same_connected(const struct store *a, const struct store *b)
{
    if (a->connected_count != b->connected_count)
        return false;
    for (size_t i = 0; i < a->connected_count; i++) {
        if (compare_subnets(&a->connected[i], &b->connected[i]) != 0 ||
            ip_compare(&a->connected[i].address, &b->connected[i].address) != 0)
            return false;
    }
    return true;
}

/* A section that a change left alone is shared with the base, and so is its table. */
static int read_tables(struct store *store, const struct store *base, struct error *error)
{
    const struct ini_section *routes = ini_section(&store->ini, "routes");
    const struct ini_section *neighbors = ini_section(&store->ini, "neighbors");

    if (base && routes == ini_section(&base->ini, "routes"))
        store->routes = table_hold(base->routes);
    if (base && neighbors == ini_section(&base->ini, "neighbors"))
        store->neighbors = table_hold(base->neighbors);

    int result = store->routes ? 0 : read_routes(store, routes, error);
    return result || store->neighbors ? result : read_neighbors(store, neighbors, error);
}

int resolve_routing(struct store *store, struct error *error)
{
    const struct store *base = store->base;
    struct config *config = &store->config;
    int result = list_connected(store, error);

    if (!result)
        result = check_overlaps(store, error);
    if (!result)
        result = read_tables(store, base, error);
    if (result)
        return result;
    config->route_count = store->routes->count;
    config->routes = (const struct route_config *)store->routes->items;
    config->neighbor_count = store->neighbors->count;
    config->neighbors = (const struct neighbor_config *)store->neighbors->items;

    bool is_checked = base && !store->removes_ports && same_connected(store, base);
    if (is_checked && store->routes == base->routes && store->neighbors == base->neighbors)
        return 0;
    if (store->settings_only)
        return -EWOULDBLOCK;
    if (!is_checked || store->routes != base->routes)
        result = check_routes(store, error);
    return result ? result : check_neighbors(store, error);
}
