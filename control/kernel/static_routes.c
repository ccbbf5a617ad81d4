#include "control/kernel/static_routes.h"

#include <linux/rtnetlink.h>

#include "dataplane/io/eal/eal.h"
#include "dataplane/switch.h"

/* The lowest metric that both families allow: IPv6 treats 0 as 1024. */
#define STATIC_METRIC 1

struct static_routes_pass {
    struct static_routes *static_routes;
    struct taps *taps;
    const struct config *config;
    const struct fib *fib;
    struct kernel_cache *cache;
    tick_t until;
};

static void warn_if_refused(const struct static_routes_pass *pass, int result, const char *what,
                            const char *which)
{
    struct static_routes *static_routes = pass->static_routes;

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
    const struct interface_config *l3 = nth_interface(pass->config, n);
    uint32_t index = link_of(pass, nth_interface_number(pass->config, n));
    /* One that the kernel has had and lost was removed by an operator. */
    uint32_t seen =
        index ? pass->taps->of[nth_interface_number(pass->config, n)]->seen_addresses : 0;

    for (unsigned i = 0; index && i < l3->address_count; i++)
        if (!(seen >> i & 1) &&
            !kernel_cache_find(pass->cache, KERNEL_ADDRESSES, &l3->addresses[i], index))
            warn_if_refused(
                pass, netlink_set_address(pass->taps->netlink, index, &l3->addresses[i], true),
                "address", prefix_text(&l3->addresses[i]).text);
}

static void install_neighbor(const struct static_routes_pass *pass,
                             const struct neighbor_config *neighbor)
{
    uint32_t index =
        link_of(pass, interface_in_zone(pass->config, &neighbor->address, neighbor->zone));
    const struct kernel_entry *known = kernel_cache_find(
        pass->cache, KERNEL_NEIGHBORS, &(struct ip_prefix){neighbor->address, 0}, index);

    if (index &&
        !(known && known->is_static && !memcmp(&known->mac, &neighbor->mac, sizeof(known->mac))))
        warn_if_refused(
            pass,
            netlink_set_neighbor(pass->taps->netlink, index, &neighbor->address, &neighbor->mac),
            "neighbour", ip_text(&neighbor->address).text);
}

/* The configured route for a prefix, as the kernel should have it. False if it should have none. */
static bool wanted_route(const struct static_routes_pass *pass, const struct ip_prefix *prefix,
                         struct kernel_entry *entry)
{
    const struct route *route = fib_route(pass->fib, prefix);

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
    warn_if_refused(pass, netlink_set_route(pass->taps->netlink, wanted, true), "route",
                    prefix_text(prefix).text);
}

static bool prune_route(const struct static_routes_pass *pass, const struct kernel_entry *entry)
{
    union kernel_entry_buffer buffer;

    if (wanted_route(pass, &entry->prefix, &buffer.entry))
        return false;
    netlink_set_route(pass->taps->netlink, entry, false);
    return true;
}

static bool prune_neighbor(const struct static_routes_pass *pass, const struct kernel_entry *entry)
{
    const struct ip_address *address = &entry->prefix.address;
    unsigned interface = taps_interface_of(pass->taps, pass->config, entry->number);
    const struct hop *hop = fib_hop(pass->fib, address, interface);

    if (hop && !hop->learnt && link_of(pass, interface) == entry->number)
        return false;
    netlink_set_neighbor(pass->taps->netlink, entry->number, address, NULL);
    return true;
}

/* Each stage does at least one item, and returns whether it has finished. */

static bool install_all(const struct static_routes_pass *pass)
{
    const struct config *config = pass->config;
    size_t interfaces = config->port_count + config->vlan_count;
    size_t before_routes = interfaces + config->neighbor_count;

    while (pass->static_routes->next < before_routes + config->route_count) {
        size_t n = pass->static_routes->next++;

        if (n < interfaces)
            install_addresses(pass, (unsigned)n);
        else if (n < before_routes)
            install_neighbor(pass, &config->neighbors[n - interfaces]);
        else
            install_route(pass, &config->routes[n - before_routes].prefix);
        if (eal_now() >= pass->until)
            return false;
    }
    return true;
}

static bool prune_all(const struct static_routes_pass *pass, enum kernel_cache_table table)
{
    struct kernel_cursor *cursor = &pass->static_routes->pruned_to;
    struct kernel_entry *entry = kernel_cache_seek(pass->cache, table, cursor);
    bool lost_static = pass->cache->lost_static;

    while (entry) {
        struct kernel_entry *next = entry->next;

        if (entry->is_static &&
            (table == KERNEL_ROUTES ? prune_route : prune_neighbor)(pass, entry))
            kernel_cache_remove(pass->cache, table, entry);
        entry = next;
        if (eal_now() >= pass->until)
            break;
    }
    pass->cache->lost_static = lost_static;
    *cursor = kernel_cursor_at(entry);
    return !entry;
}

void static_routes_continue(struct static_routes *static_routes, struct taps *taps,
                            const struct config *config, const struct fib *fib, tick_t until)
{
    const struct static_routes_pass pass = {static_routes,         taps, config, fib,
                                            &taps->netlink->cache, until};

    if (static_routes->stage == STATIC_INSTALLING && install_all(&pass))
        static_routes->stage = STATIC_PRUNING_NEIGHBORS;
    if (static_routes->stage == STATIC_PRUNING_NEIGHBORS && prune_all(&pass, KERNEL_NEIGHBORS))
        static_routes->stage = STATIC_PRUNING_ROUTES;
    if (static_routes->stage == STATIC_PRUNING_ROUTES &&
        (!pass.cache->static_route_count || prune_all(&pass, KERNEL_ROUTES)))
        static_routes->stage = STATIC_DONE;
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
