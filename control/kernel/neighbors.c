#include "control/kernel/neighbors.h"

#include <search.h>

#include <linux/neighbour.h>

#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"

#define GATEWAYS_PER_ROUND 1024

void neighbors_resolve(struct taps *taps, const struct path *path)
{
    uint32_t index = taps->indexes[path->interface];
    const struct kernel_entry *known = kernel_cache_find(
        &taps->netlink->cache, KERNEL_NEIGHBORS, &(struct ip_prefix){path->gateway, 0}, index);

    if (index && !known) /* resolving a permanent neighbour would make it dynamic */
        netlink_use_neighbor(taps->netlink, index, &path->gateway);
}

static int compare_paths(const void *a, const void *b)
{
    const struct path *x = a, *y = b;

    return x->interface != y->interface ? x->interface - y->interface : ip_compare(&x->gateway, &y->gateway);
}

static void free_nothing(void *path)
{
    (void)path;
}

void neighbors_resolve_gateways(struct taps *taps)
{
    const struct tables *tables = sw_tables(taps->sw);
    const struct fib *fib = tables->fib;
    unsigned count = 0;
    void *asked = NULL;

    for (const struct path *path = fib->paths;
         path < fib->paths + fib->path_count && count < GATEWAYS_PER_ROUND; path++) {
        if (!path->gateway.version || !fib_has_tap(fib, path->interface) ||
            !interface_is_up(tables, path->interface) ||
            fib_hop(fib, &path->gateway, path->interface) || tfind(path, &asked, compare_paths))
            continue;
        tsearch(path, &asked, compare_paths);
        neighbors_resolve(taps, path);
        count++;
    }
    tdestroy(asked, free_nothing);
}

/*
 * Whether the switch itself has stopped a port of this interface. A neighbour there cannot answer,
 * and must not expire.
 */
static bool is_stopped(const struct sw *sw, unsigned interface)
{
    const struct config *config = sw_config(sw);

    for (unsigned port = 0; port < config->port_count; port++) {
        const struct port_config *given = &config->ports[port];

        if ((interface_vlan(interface) ? carries_vlan(given, interface_vlan(interface))
                                       : port == interface) &&
            (given->blocked ||
             (given->pfc_send == PFC_SEND_BACKPRESSURE && port_pausing(sw, port))))
            return true;
    }
    return false;
}

struct neighbor_refresh {
    struct taps *taps;
    tick_t now;
};

static const struct tap *tap_on_link(const struct taps *taps, uint32_t index)
{
    const struct config *config = sw_config(taps->sw);

    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++)
        if (taps->indexes[nth_interface_number(config, n)] == index)
            return taps->of[nth_interface_number(config, n)];
    return NULL;
}

static bool refresh(void *argument, struct kernel_entry *entry)
{
    const struct neighbor_refresh *pass = argument;
    struct taps *taps = pass->taps;

    if (!entry->grace_until && entry->state != NUD_STALE)
        return false;

    const struct tap *tap = tap_on_link(taps, entry->number);
    if (tap && entry->grace_until && is_stopped(taps->sw, tap->interface))
        entry->grace_until = pass->now + NEIGHBOR_GRACE;
    if (entry->grace_until && pass->now >= entry->grace_until)
        return true;
    if (tap && tap->carrier &&
        !netlink_use_neighbor(taps->netlink, entry->number, &entry->prefix.address))
        entry->state = NUD_DELAY; /* the kernel sends no notification for this */
    return false;
}

void neighbors_refresh(struct taps *taps, tick_t now)
{
    kernel_cache_purge(&taps->netlink->cache, KERNEL_NEIGHBORS, refresh,
                       &(struct neighbor_refresh){taps, now});
}
