#include "control/kernel/neighbors.h"

#include <linux/neighbour.h>

#include "dataplane/io/eal/eal.h"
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

bool neighbors_resolve_gateways(struct taps *taps, struct gateway_round *round, tick_t until)
{
    const struct tables *tables = sw_tables(taps->sw);

    while (round->next < tables->fib->unresolved_count && round->asked < GATEWAYS_PER_ROUND) {
        const struct path *path = &tables->fib->unresolved[round->next++];

        if (interface_is_up(tables, path->interface)) {
            neighbors_resolve(taps, path);
            round->asked++;
        }
        if (eal_now() >= until)
            return false;
    }
    *round = (struct gateway_round){0};
    return true;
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

/* Returns whether the neighbour has expired. */
static bool refresh(struct taps *taps, struct kernel_entry *entry, tick_t now)
{
    if (!entry->grace_until && entry->state != NUD_STALE)
        return false;

    unsigned interface = taps_interface_of(taps, sw_config(taps->sw), entry->number);
    const struct tap *tap = interface == NO_INTERFACE ? NULL : taps->of[interface];
    if (tap && entry->grace_until && is_stopped(taps->sw, tap->interface))
        entry->grace_until = now + NEIGHBOR_GRACE;
    if (entry->grace_until && now >= entry->grace_until)
        return true;
    if (tap && tap->settings.carrier &&
        !netlink_use_neighbor(taps->netlink, entry->number, &entry->prefix.address))
        entry->state = NUD_DELAY; /* the kernel sends no notification for this */
    return false;
}

bool neighbors_refresh(struct taps *taps, struct kernel_cursor *cursor, tick_t now, tick_t until)
{
    struct kernel_cache *cache = &taps->netlink->cache;
    struct kernel_entry *entry = kernel_cache_seek(cache, KERNEL_NEIGHBORS, cursor);

    while (entry) {
        struct kernel_entry *next = entry->next;

        if (refresh(taps, entry, now))
            kernel_cache_remove(cache, KERNEL_NEIGHBORS, entry);
        entry = next;
        if (eal_now() >= until)
            break;
    }
    *cursor = kernel_cursor_at(entry);
    return !entry;
}
