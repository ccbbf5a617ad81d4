#include "control/kernel/static_routes.h"

#include <linux/rtnetlink.h>

#include "dataplane/stats/switch_info.h"

/* The work budget of one step. A netlink request costs REQUEST_COST, and a cache lookup 1. */
#define STEP_BUDGET 4000
#define REQUEST_COST 10

/* The lowest metric that both families allow: IPv6 treats 0 as 1024. */
#define STATIC_METRIC 1

struct static_routes_pass {
    struct static_routes *static_routes;
    struct taps *taps;
    const struct tables *tables;
    struct kernel_cache *cache;
};

static void account(const struct static_routes_pass *pass, int result, const char *what,
                    const char *which)
{
    struct static_routes *static_routes = pass->static_routes;

    static_routes->budget = (unsigned)sub_floor(static_routes->budget, REQUEST_COST);
    if (!result || static_routes->has_warned)
        return;
    static_routes->has_warned = true;
    notify(pass->taps->log, "warning: the kernel refuses the %s %s (%s), so cannot answer by it",
           what, which, strerror(-result));
}

/* The link of the interface's tap, or 0 if it has none or the user has set it down. */
static uint32_t link_of(const struct static_routes_pass *pass, unsigned interface)
{
    uint32_t index = interface < INTERFACES ? pass->taps->indexes[interface] : 0;

    return kernel_cache_link_is_up(pass->cache, index) ? index : 0;
}

static void install_addresses(const struct static_routes_pass *pass, unsigned n)
{
    const struct interface_config *l3 = nth_interface(pass->tables->config, n);
    uint32_t index = link_of(pass, nth_interface_number(pass->tables->config, n));

    for (unsigned i = 0; index && i < l3->address_count; i++)
        if (!kernel_cache_find(pass->cache, KERNEL_ADDRESSES, &l3->addresses[i], index))
            account(pass, netlink_set_address(pass->taps->netlink, index, &l3->addresses[i], true),
                    "address", prefix_text(&l3->addresses[i]).text);
}

static void install_neighbor(const struct static_routes_pass *pass,
                             const struct neighbor_config *neighbor)
{
    uint32_t index = link_of(pass, interface_toward(pass->tables->config, &neighbor->address));
    const struct kernel_entry *known = kernel_cache_find(
        pass->cache, KERNEL_NEIGHBORS, &(struct ip_prefix){neighbor->address, 0}, index);

    if (index &&
        !(known && known->is_static && !memcmp(&known->mac, &neighbor->mac, sizeof(known->mac))))
        account(
            pass,
            netlink_set_neighbor(pass->taps->netlink, index, &neighbor->address, &neighbor->mac),
            "neighbour", ip_text(&neighbor->address).text);
}

/* The configured route for a prefix, as the kernel should have it. False if it should have none. */
static bool wanted_route(const struct static_routes_pass *pass, const struct ip_prefix *prefix,
                         struct kernel_entry *entry)
{
    const struct route *route = fib_route(pass->tables->fib, prefix);

    if (!route || route->learnt || (route->kind != ROUTE_GATEWAY && route->kind != ROUTE_DISCARD) ||
        prefix_is_unroutable(prefix))
        return false;
    *entry =
        (struct kernel_entry){.prefix = *prefix,
                              .number = STATIC_METRIC,
                              .type = route->kind == ROUTE_DISCARD ? RTN_BLACKHOLE : RTN_UNICAST};
    for (const struct path *path = route->paths; path < route->paths + route->path_count; path++) {
        uint32_t index = link_of(pass, path->interface);

        if (index)
            entry->paths[entry->path_count++] =
                (struct kernel_path){.gateway = path->gateway, .index = index};
    }
    return entry->path_count || route->kind == ROUTE_DISCARD;
}

static void install_route(const struct static_routes_pass *pass, const struct ip_prefix *prefix)
{
    const struct kernel_entry *known =
        kernel_cache_find(pass->cache, KERNEL_ROUTES, prefix, STATIC_METRIC);
    union kernel_entry_buffer buffer;
    struct kernel_entry *wanted = &buffer.entry;

    if (!wanted_route(pass, prefix, wanted) ||
        (known && known->is_static && known->type == wanted->type &&
         known->path_count == wanted->path_count &&
         !memcmp(known->paths, wanted->paths, known->path_count * sizeof(known->paths[0]))))
        return;
    account(pass, netlink_set_route(pass->taps->netlink, wanted, true), "route",
            prefix_text(prefix).text);
}

static bool prune_route(void *argument, struct kernel_entry *entry)
{
    const struct static_routes_pass *pass = argument;
    union kernel_entry_buffer buffer;

    if (!entry->is_static || !pass->static_routes->budget ||
        wanted_route(pass, &entry->prefix, &buffer.entry))
        return false;
    netlink_set_route(pass->taps->netlink, entry, false);
    account(pass, 0, NULL, NULL);
    return true;
}

static bool prune_neighbor(void *argument, struct kernel_entry *entry)
{
    const struct static_routes_pass *pass = argument;
    const struct ip_address *address = &entry->prefix.address;

    if (!entry->is_static || !pass->static_routes->budget)
        return false;

    unsigned interface = interface_toward(pass->tables->config, address);
    const struct hop *hop = fib_hop(pass->tables->fib, address, interface);
    if (hop && !hop->learnt && link_of(pass, interface) == entry->number)
        return false;
    netlink_set_neighbor(pass->taps->netlink, entry->number, address, NULL);
    account(pass, 0, NULL, NULL);
    return true;
}

void static_routes_continue(struct static_routes *static_routes, struct taps *taps)
{
    struct static_routes_pass pass = {static_routes, taps, sw_tables(taps->sw),
                                      &taps->netlink->cache};
    const struct config *config = pass.tables->config;
    size_t interfaces = config->port_count + config->vlan_count;
    size_t before_routes = interfaces + config->neighbor_count;

    for (static_routes->budget = STEP_BUDGET;
         static_routes->next < before_routes + config->route_count;) {
        size_t n = static_routes->next++;

        if (n < interfaces)
            install_addresses(&pass, (unsigned)n);
        else if (n < before_routes)
            install_neighbor(&pass, &config->neighbors[n - interfaces]);
        else
            install_route(&pass, &config->routes[n - before_routes].prefix);
        if (static_routes->budget-- <= 1)
            return;
    }

    bool lost_static = pass.cache->lost_static;
    kernel_cache_purge(pass.cache, KERNEL_NEIGHBORS, prune_neighbor, &pass);
    if (pass.cache->static_route_count)
        kernel_cache_purge(pass.cache, KERNEL_ROUTES, prune_route, &pass);
    pass.cache->lost_static = lost_static;
    static_routes->done = static_routes->budget;
}

void static_routes_withdraw(struct taps *taps)
{
    const struct config *config = sw_config(taps->sw);

    for (const struct route_config *route = config->routes;
         route < config->routes + config->route_count; route++) {
        struct kernel_entry entry = {
            .prefix = route->prefix, .number = STATIC_METRIC, .type = RTN_BLACKHOLE};

        if (!route->next_hop_count)
            netlink_set_route(taps->netlink, &entry, false);
    }
}
