/* Keeps the taps in line with the configuration and the links. */
#include "control/kernel/taps.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/stats/switch_info.h"

/* An interface's tap may be removed and then made again. */
#define MAX_TAP_CHANGES (2 * (MAX_PORTS + MAX_ROUTED_VLANS))

static bool port_has_slow_path(const struct config *config, unsigned port)
{
    const char *device = config->ports[port].device;
    bool silent = device && (strstr(device, "net_null") || strstr(device, "eth_null") ||
                             strstr(device, "rx_pcap=") || strstr(device, "tx_pcap="));

    return config->slow_path == SLOW_PATH_YES || (config->slow_path == SLOW_PATH_AUTO && !silent);
}

bool tap_is_wanted(const struct config *config, unsigned interface)
{
    bool vlan_is_empty = true;

    if (!interface_config(config, interface))
        return false;
    if (!interface_vlan(interface))
        return port_has_slow_path(config, interface);
    for (unsigned port = 0; port < config->port_count; port++) {
        if (!carries_vlan(&config->ports[port], interface_vlan(interface)))
            continue;
        if (port_has_slow_path(config, port))
            return true;
        vlan_is_empty = false;
    }
    return vlan_is_empty && config->slow_path == SLOW_PATH_YES;
}

unsigned taps_interface_of(const struct taps *taps, const struct config *config, uint32_t index)
{
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++)
        if (taps->indexes[nth_interface_number(config, n)] == index)
            return nth_interface_number(config, n);
    return NO_INTERFACE;
}

/* Leaves the descriptor open. */
static void forget_tap(struct taps *taps, unsigned interface)
{
    struct tap *tap = taps->of[interface];

    if (tap && tap->readable)
        event_free(tap->readable);
    free(tap);
    taps->of[interface] = NULL;
    taps->indexes[interface] = 0;
}

/* Null if memory ran out. */
static struct tap_change *add_change(struct taps *taps, unsigned interface)
{
    const struct tap *tap = taps->of[interface];

    if (!taps->changes)
        taps->changes = malloc(MAX_TAP_CHANGES * sizeof(*taps->changes));
    if (!taps->changes)
        return NULL;

    struct tap_change *change = &taps->changes[taps->change_count++];
    *change = (struct tap_change){.interface = (uint16_t)interface, .fd = -1};
    if (!interface_vlan(interface))
        snprintf(change->port_name, sizeof(change->port_name), "%s",
                 sw_config(taps->sw)->ports[interface].name);
    if (tap) {
        change->was = change->wanted = tap->settings;
        change->fd = tap->fd;
        change->index = taps->indexes[interface];
        memcpy(change->name, tap->name, sizeof(change->name));
    }
    return change;
}

static bool plan_removals(struct taps *taps, const struct config *config)
{
    for (unsigned interface = 0; interface < INTERFACES; interface++) {
        if (!taps->of[interface] ||
            (!taps->of[interface]->broken && tap_is_wanted(config, interface)))
            continue;

        struct tap_change *change = add_change(taps, interface);
        if (!change)
            return false;
        change->removes = true;
        forget_tap(taps, interface);
    }
    return true;
}

/* False if memory ran out. Unless the taps are stale, it looks only at their carriers. */
static bool plan_changes(struct taps *taps)
{
    const struct tables *tables = sw_tables(taps->sw);
    const struct config *config = tables->config;

    if (taps->are_stale && !plan_removals(taps, config))
        return false;
    if (taps->are_stale)
        taps->slow_path_ports = (struct portset){0};
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        unsigned interface = nth_interface_number(config, n);
        const struct tap *tap = taps->of[interface];
        bool carrier = interface_is_up(tables, interface);

        if (taps->are_stale && n < config->port_count && port_has_slow_path(config, n))
            portset_add(&taps->slow_path_ports, n);
        if (taps->are_stale ? !tap_is_wanted(config, interface)
                            : !tap || tap->settings.carrier == carrier)
            continue;

        const struct tap_settings wanted = {carrier, interface_mtu(config, interface),
                                            *nth_interface(config, n)};
        if (tap && tap->settings.carrier == carrier && tap->settings.mtu == wanted.mtu &&
            interfaces_equal(&tap->settings.l3, &wanted.l3))
            continue;

        struct tap_change *change = add_change(taps, interface);
        if (!change)
            return false;
        change->wanted = wanted;
    }
    return true;
}

static void run_changes(void *argument)
{
    const struct taps *taps = argument;

    for (size_t i = 0; i < taps->change_count; i++)
        tap_change_run(&taps->changes[i], taps->netns, taps->netlink);
}

bool taps_begin_changes(struct taps *taps, bool on_thread)
{
    taps->any_failed &= !taps->are_stale;
    if (plan_changes(taps))
        taps->are_stale = false;
    if (taps->changes)
        background_start(&taps->work, run_changes, taps, on_thread);
    return taps->changes;
}

static int add_tap(struct taps *taps, const struct tap_change *change)
{
    struct tap *tap = taps->of[change->interface] = calloc(1, sizeof(*tap));
    unsigned vlan = interface_vlan(change->interface);
    char usual[IF_NAMESIZE];

    if (!tap)
        return -ENOMEM;
    *tap = (struct tap){.all = taps, .fd = change->fd, .interface = change->interface};
    memcpy(tap->name, change->name, sizeof(tap->name));
    taps->indexes[change->interface] = change->index;
    snprintf(usual, sizeof(usual), "vlan%u", vlan);
    if (strcmp(tap->name, vlan ? usual : change->port_name))
        notify(taps->log, "the tap of %s%s is named %s", vlan ? "" : "port ",
               vlan ? usual : change->port_name, tap->name);
    tap->readable = event_new(taps->events, tap->fd, EV_READ | EV_PERSIST, tap_read, tap);
    return !tap->readable || event_add(tap->readable, NULL) ? -ENOMEM : 0;
}

int taps_end_changes(struct taps *taps, struct error *error)
{
    int failure = 0;

    background_finish(&taps->work);
    for (size_t i = 0; i < taps->change_count; i++) {
        const struct tap_change *change = &taps->changes[i];
        unsigned interface = change->interface, vlan = interface_vlan(interface);
        int result = change->result;

        if (change->removes)
            continue;
        if (!result && !taps->of[interface])
            result = add_tap(taps, change);
        if (!result) {
            if (change->was.mtu != change->wanted.mtu ||
                !interfaces_equal(&change->was.l3, &change->wanted.l3))
                taps->of[interface]->seen_addresses = 0;
            taps->of[interface]->settings = change->wanted;
            continue;
        }
        taps->any_failed = true;
        forget_tap(taps, interface);
        if (change->fd >= 0)
            close(change->fd);
        failure = vlan ? error_set(error, -result, "cannot make a tap for VLAN %u (%s)", vlan,
                                   strerror(-result))
                       : error_set(error, -result, "cannot make a tap for port %s (%s)",
                                   change->port_name, strerror(-result));
    }
    free(taps->changes);
    taps->changes = NULL;
    taps->change_count = 0;
    return failure;
}

static void find_removed_addresses(struct taps *taps, struct tap *tap, struct kernel_link *link)
{
    const struct interface_config *l3 = &tap->settings.l3;

    for (unsigned i = 0; i < l3->address_count; i++) {
        if (kernel_cache_find(&taps->netlink->cache, KERNEL_ADDRESSES, &l3->addresses[i],
                              taps->indexes[tap->interface]))
            tap->seen_addresses |= 1U << i;
        else if (tap->seen_addresses >> i & 1)
            link->removed[link->removed_count++] = l3->addresses[i];
    }
}

static void warn_of_other_links(struct taps *taps, struct tap *tap)
{
    const uint32_t index = taps->indexes[tap->interface];
    const char *cause = NULL;

    for (const struct kernel_entry *link =
             kernel_cache_seek(&taps->netlink->cache, KERNEL_LINKS, &(struct kernel_cursor){0});
         link; link = link->next) {
        if (link->number == index && link->is_enslaved)
            cause = "is in a bridge, a bond or a VRF";
        else if (link->lower == index && link->stacking == STACKED_OTHER)
            cause = "has a device on it that is no macvlan";
    }
    if (cause && !tap->has_warned)
        notify(taps->log, "warning: the tap %s %s, which the switch does not follow", tap->name,
               cause);
    tap->has_warned = cause;
}

void taps_find_overrides(struct taps *taps, struct kernel_routes *exported)
{
    for (struct kernel_link *link = exported->links; link < exported->links + exported->link_count;
         link++) {
        struct tap *tap = taps->of[link->interface];

        if (!tap || link->is_virtual)
            continue;
        if (!memcmp(&link->mac, &tap->settings.l3.mac, sizeof(link->mac)))
            link->mac = (struct mac_address){0};
        if (link->mtu == tap->settings.mtu)
            link->mtu = 0;
        find_removed_addresses(taps, tap, link);
        warn_of_other_links(taps, tap);
    }
}

void taps_close(struct taps *taps)
{
    for (unsigned interface = 0; interface < INTERFACES; interface++) {
        int fd = taps->of[interface] ? taps->of[interface]->fd : -1;

        forget_tap(taps, interface);
        if (fd >= 0)
            close(fd);
    }
}
