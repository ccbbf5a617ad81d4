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

void taps_close(struct taps *taps)
{
    for (unsigned interface = 0; interface < INTERFACES; interface++) {
        int fd = taps->of[interface] ? taps->of[interface]->fd : -1;

        forget_tap(taps, interface);
        if (fd >= 0)
            close(fd);
    }
}
