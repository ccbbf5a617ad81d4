#include "control/kernel/tap_setup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_tun.h>

#include "dataplane/io/eal/sysfile.h"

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
static void set_sysctl(const struct tap_change *tap, struct tap_sysctl sysctl)
{
    char path[128];

    snprintf(path, sizeof(path), "/proc/sys/net/%s/%s/%s", sysctl.folder, tap->name, sysctl.name);
    sysfile_write(path, sysctl.value);
}

static bool attach(struct tap_change *tap, const char *name)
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

/* Runs in the namespace. */
static int create(void *argument)
{
    struct tap_change *tap = argument;
    unsigned vlan = interface_vlan(tap->interface);
    const char *name = tap->port_name;
    char numbered[IF_NAMESIZE];

    snprintf(numbered, sizeof(numbered), vlan ? "vlan%u" : "port%u", vlan ? vlan : tap->interface);
    tap->fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap->fd < 0 ||
        !((*name && !is_reserved(name) && attach(tap, name)) || attach(tap, numbered) ||
          attach(tap, "tap%d")) ||
        ioctl(tap->fd, TUNSETCARRIER, &(int){0}))
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(router_sysctls); i++)
        set_sysctl(tap, router_sysctls[i]);
    tap->index = if_nametoindex(tap->name);
    return tap->index ? 0 : -errno;
}

struct mac_announcement {
    const struct tap_change *tap;
    struct netlink *netlink;
};

/*
 * Runs in the namespace. Sets the MAC and announces it, since neighbours would otherwise keep the
 * old one.
 */
static int announce_mac(void *argument)
{
    const struct mac_announcement *announcement = argument;
    const struct tap_change *tap = announcement->tap;

    set_sysctl(tap, (struct tap_sysctl){"ipv4/conf", "arp_notify", 1});
    set_sysctl(tap, (struct tap_sysctl){"ipv6/conf", "ndisc_notify", 1});

    int result = netlink_set_link(announcement->netlink, tap->index, &tap->wanted.l3.mac, 0, false);
    set_sysctl(tap, (struct tap_sysctl){"ipv4/conf", "arp_notify", 0});
    set_sysctl(tap, (struct tap_sysctl){"ipv6/conf", "ndisc_notify", 0});
    return result;
}

/* Adds the wanted addresses of one version that the tap lacks, or removes those that are not. */
static void change_addresses(const struct tap_change *tap, struct netlink *netlink,
                             unsigned version, bool present)
{
    const struct interface_config *these = present ? &tap->wanted.l3 : &tap->was.l3;
    const struct interface_config *those = present ? &tap->was.l3 : &tap->wanted.l3;

    for (const struct ip_prefix *address = these->addresses;
         address < these->addresses + these->address_count; address++) {
        bool shared = false;

        for (unsigned i = 0; i < those->address_count; i++)
            shared |= !memcmp(address, &those->addresses[i], sizeof(*address));
        if (!shared && address->address.version == version)
            netlink_set_address(netlink, tap->index, address, present);
    }
}

/* An address that the kernel refuses is tried again, and reported, with the static routes. */
static int update(struct tap_change *tap, const struct netns *netns, struct netlink *netlink)
{
    const struct tap_settings *was = &tap->was, *wanted = &tap->wanted;
    int result = 0;

    if (wanted->mtu != was->mtu)
        result = netlink_set_link(netlink, tap->index, NULL, wanted->mtu, false);
    if (!result && memcmp(&was->l3.mac, &wanted->l3.mac, sizeof(was->l3.mac)))
        result = netns_run(netns, announce_mac, &(struct mac_announcement){tap, netlink});
    if (result)
        return result;

    /* A link loses its routes with its last IPv4 address. An IPv6 one has one length at a time. */
    change_addresses(tap, netlink, 4, true);
    change_addresses(tap, netlink, 4, false);
    change_addresses(tap, netlink, 6, false);
    change_addresses(tap, netlink, 6, true);
    if (wanted->carrier != was->carrier) {
        ioctl(tap->fd, TUNSETCARRIER, &(int){wanted->carrier});
        netlink_touch_link(netlink, tap->index);
    }
    return 0;
}

void tap_change_run(struct tap_change *change, const struct netns *netns, struct netlink *netlink)
{
    if (change->fd < 0) {
        change->was =
            (struct tap_settings){.mtu = change->wanted.mtu, .l3.mac = change->wanted.l3.mac};
        change->result = netns_run(netns, create, change);
        if (!change->result)
            change->result = netlink_set_link(netlink, change->index, &change->was.l3.mac,
                                              change->was.mtu, true);
    }
    if (change->removes)
        close(change->fd);
    else if (!change->result)
        change->result = update(change, netns, netlink);
}
