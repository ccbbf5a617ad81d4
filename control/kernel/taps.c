/* Creates the taps, and keeps them in line with the configuration. */
#include "control/kernel/taps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_tun.h>

#include "dataplane/io/eal/sysfile.h"
#include "dataplane/stats/switch_info.h"

#define RETRANSMIT_MS 250 /* so that a lost request is repeated while frames still wait */

struct tap_sysctl {
    const char *folder;
    const char *name;
    uint64_t value;
};

/* The kernel sends ICMP errors for TTL and MTU only where forwarding is enabled. */
static const struct tap_sysctl router_sysctls[] = {
    {"ipv4/conf", "forwarding", 1},
    {"ipv4/conf", "send_redirects", 0},
    {"ipv4/conf", "accept_redirects", 0},
    {"ipv4/conf", "rp_filter", 0},
    {"ipv4/conf", "promote_secondaries", 1},
    {"ipv4/conf", "ignore_routes_with_linkdown", 1},
    {"ipv4/conf", "arp_announce", 2},
    {"ipv4/neigh", "retrans_time_ms", RETRANSMIT_MS},
    {"ipv6/conf", "accept_dad", 0},
    {"ipv6/conf", "accept_ra", 0},
    {"ipv6/conf", "router_solicitations", 0},
    {"ipv6/conf", "keep_addr_on_down", 1},
    {"ipv6/conf", "ignore_routes_with_linkdown", 1},
    {"ipv6/conf", "disable_ipv6", 0},
    {"ipv6/neigh", "retrans_time_ms", RETRANSMIT_MS},
};

/* Any of them may be missing from a kernel, and none is vital. */
static void set_sysctl(const struct tap *tap, struct tap_sysctl sysctl)
{
    char path[128];

    snprintf(path, sizeof(path), "/proc/sys/net/%s/%s/%s", sysctl.folder, tap->name, sysctl.name);
    sysfile_write(path, sysctl.value);
}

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

static bool attach(struct tap *tap, const char *name)
{
    struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};

    if (strlen(name) >= IF_NAMESIZE)
        return false;
    memcpy(request.ifr_name, name, strlen(name));
    if (ioctl(tap->fd, TUNSETIFF, &request))
        return false;
    memcpy(tap->name, request.ifr_name, sizeof(tap->name));
    return true;
}

/*
 * Names that would clash with a VLAN's tap, or that mean every interface to sysctl. The kernel
 * checks all others.
 */
static bool is_reserved(const char *name)
{
    bool of_vlan =
        !strncmp(name, "vlan", 4) && name[4] && !name[4 + strspn(name + 4, "0123456789")];

    return of_vlan || !strcmp(name, "all") || !strcmp(name, "default");
}

/* In the namespace. Returns the link's index. */
static int create(void *argument)
{
    struct tap *tap = argument;
    unsigned vlan = interface_vlan(tap->interface);
    const char *name = vlan ? NULL : sw_config(tap->all->sw)->ports[tap->interface].name;
    char numbered[IF_NAMESIZE];

    snprintf(numbered, sizeof(numbered), vlan ? "vlan%u" : "port%u", vlan ? vlan : tap->interface);
    tap->fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap->fd < 0 ||
        !((name && !is_reserved(name) && attach(tap, name)) || attach(tap, numbered) ||
          attach(tap, "tap%d")) ||
        ioctl(tap->fd, TUNSETCARRIER, &(int){0}))
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(router_sysctls); i++)
        set_sysctl(tap, router_sysctls[i]);
    if (strcmp(tap->name, name ? name : numbered))
        notify(tap->all->log, "the tap of %s%s is named %s", name ? "port " : "",
               name ? name : numbered, tap->name);

    unsigned index = if_nametoindex(tap->name);
    return index ? (int)index : -errno;
}

static void close_tap(struct taps *taps, unsigned interface)
{
    struct tap *tap = taps->of[interface];

    if (!tap)
        return;
    if (tap->readable)
        event_free(tap->readable);
    if (tap->fd >= 0)
        close(tap->fd);
    free(tap);
    taps->of[interface] = NULL;
    taps->indexes[interface] = 0;
}

static int open_tap(struct taps *taps, unsigned interface)
{
    const struct config *config = sw_config(taps->sw);
    struct tap *tap = taps->of[interface] = calloc(1, sizeof(*tap));

    if (!tap)
        return -ENOMEM;
    *tap = (struct tap){.all = taps,
                        .fd = -1,
                        .interface = (uint16_t)interface,
                        .mtu = interface_mtu(config, interface),
                        .l3.mac = interface_config(config, interface)->mac};

    int index = netns_run(taps->netns, create, tap);
    if (index < 0)
        return index;
    taps->indexes[interface] = (uint32_t)index;
    tap->readable = event_new(taps->events, tap->fd, EV_READ | EV_PERSIST, tap_read, tap);
    if (!tap->readable || event_add(tap->readable, NULL))
        return -ENOMEM;
    return netlink_set_link(taps->netlink, (uint32_t)index, &tap->l3.mac, tap->mtu, true);
}

/*
 * Runs in the namespace. Sets the MAC and announces it, since neighbours would otherwise keep the
 * old one.
 */
static int announce_mac(void *argument)
{
    struct tap *tap = argument;

    set_sysctl(tap, (struct tap_sysctl){"ipv4/conf", "arp_notify", 1});
    set_sysctl(tap, (struct tap_sysctl){"ipv6/conf", "ndisc_notify", 1});

    int result = netlink_set_link(tap->all->netlink, tap->all->indexes[tap->interface],
                                  &tap->l3.mac, 0, false);
    set_sysctl(tap, (struct tap_sysctl){"ipv4/conf", "arp_notify", 0});
    set_sysctl(tap, (struct tap_sysctl){"ipv6/conf", "ndisc_notify", 0});
    return result;
}

/* Adds, or removes, the addresses of one version that `these` have and `those` do not. */
static void change_addresses(const struct tap *tap, const struct interface_config *these,
                             const struct interface_config *those, unsigned version, bool present)
{
    for (const struct ip_prefix *address = these->addresses;
         address < these->addresses + these->address_count; address++) {
        bool shared = false;

        for (unsigned i = 0; i < those->address_count; i++)
            shared |= !memcmp(address, &those->addresses[i], sizeof(*address));
        if (!shared && address->address.version == version)
            netlink_set_address(tap->all->netlink, tap->all->indexes[tap->interface], address,
                                present);
    }
}

/* An address that the kernel refuses is tried again, and reported, with the static routes. */
static int update_tap(struct tap *tap, const struct config *config)
{
    const struct interface_config was = tap->l3;
    uint32_t mtu = interface_mtu(config, tap->interface);
    int result = 0;

    tap->l3 = *interface_config(config, tap->interface);
    if (mtu != tap->mtu)
        result = netlink_set_link(tap->all->netlink, tap->all->indexes[tap->interface], NULL, mtu,
                                  false);
    tap->mtu = mtu;
    if (!result && memcmp(&was.mac, &tap->l3.mac, sizeof(was.mac)))
        result = netns_run(tap->all->netns, announce_mac, tap);

    /* A link loses its routes with its last IPv4 address. An IPv6 one has one length at a time. */
    change_addresses(tap, &tap->l3, &was, 4, true);
    change_addresses(tap, &was, &tap->l3, 4, false);
    change_addresses(tap, &was, &tap->l3, 6, false);
    change_addresses(tap, &tap->l3, &was, 6, true);
    return result;
}

int taps_apply(struct taps *taps, struct error *error)
{
    const struct config *config = sw_config(taps->sw);
    int failure = 0;

    taps->any_broken = false;
    for (unsigned port = 0; port < config->port_count; port++)
        if (port_has_slow_path(config, port))
            portset_add(&taps->slow_path_ports, port);
    for (unsigned interface = 0; interface < INTERFACES; interface++)
        if (taps->of[interface] &&
            (taps->of[interface]->broken || !tap_is_wanted(config, interface)))
            close_tap(taps, interface);
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        unsigned interface = nth_interface_number(config, n), vlan = interface_vlan(interface);

        if (!tap_is_wanted(config, interface))
            continue;

        int result = taps->of[interface] ? 0 : open_tap(taps, interface);
        if (!result)
            result = update_tap(taps->of[interface], config);
        if (!result)
            continue;
        close_tap(taps, interface);
        failure = vlan ? error_set(error, -result, "cannot make a tap for VLAN %u (%s)", vlan,
                                   strerror(-result))
                       : error_set(error, -result, "cannot make a tap for port %s (%s)",
                                   config->ports[n].name, strerror(-result));
    }
    return failure;
}

void taps_close(struct taps *taps)
{
    for (unsigned interface = 0; interface < INTERFACES; interface++)
        close_tap(taps, interface);
}

bool taps_follow_links(struct taps *taps)
{
    const struct config *config = sw_config(taps->sw);
    bool changed = false;

    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        struct tap *tap = taps->of[nth_interface_number(config, n)];

        if (!tap || tap->carrier == interface_is_up(sw_tables(taps->sw), tap->interface))
            continue;
        tap->carrier = !tap->carrier;
        ioctl(tap->fd, TUNSETCARRIER, &(int){tap->carrier});
        netlink_touch_link(taps->netlink, taps->indexes[tap->interface]);
        changed = true;
    }
    return changed;
}
