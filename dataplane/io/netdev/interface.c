#include "dataplane/io/netdev/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_packet.h>

#include "dataplane/io/eal/eal.h"
#include "dataplane/io/eal/sysfile.h"
#include "dataplane/io/netdev/ethtool.h"
#include "dataplane/io/netdev/kernel_driver.h"
#include "dataplane/io/netdev/veth.h"

#define OUR_FLAGS (IFF_UP | IFF_NOARP)
#define PATH_BYTES 96
#define CARRIER_POLL_TICKS (50 * TICKS_PER_MS)
#define LOSS_POLL_TICKS (50 * TICKS_PER_MS)
#define TAP_DEFAULT_BPS UINT64_C(10000000000)
#define OLD_TAP_DEFAULT_BPS UINT64_C(10000000)

enum {
    SYSCTL_IPV6,
    SYSCTL_FORWARDING
};

static const struct {
    const char *family;
    const char *name;
    uint32_t value;
} sysctls[INTERFACE_SYSCTLS] = {
    [SYSCTL_IPV6] = {"ipv6", "disable_ipv6", 1},
    [SYSCTL_FORWARDING] = {"ipv4", "forwarding", 0},
};

/* Features that change what is received, with ethtool's long and short names. */
static const struct {
    const char *name, *option;
    bool strips_tags; /* else it merges frames into ones that no port could send */
} features[] = {
    {"rx-gro-hw", "rx-gro-hw", false},
    {"rx-gro", "gro", false},
    {"rx-lro", "lro", false},
    {"rx-vlan-hw-parse", "rxvlan", true},
    {"rx-vlan-stag-hw-parse", "rx-vlan-stag-hw-parse", true},
};

static int control(const struct linux_interface *interface, unsigned long command,
                   struct ifreq *request)
{
    memcpy(request->ifr_name, interface->link.name, sizeof(request->ifr_name));
    return ioctl(interface->fd, command, request) < 0 ? -errno : 0;
}

static int set_mtu(const struct linux_interface *interface, uint32_t mtu)
{
    return control(interface, SIOCSIFMTU, &(struct ifreq){.ifr_mtu = (int)mtu});
}

/* Sets OUR_FLAGS as they are in `flags`, and leaves the others. */
static int set_flags(const struct linux_interface *interface, unsigned flags)
{
    struct ifreq request = {0};
    int status = control(interface, SIOCGIFFLAGS, &request);

    request.ifr_flags = (short)((request.ifr_flags & ~OUR_FLAGS) | (flags & OUR_FLAGS));
    return status < 0 ? status : control(interface, SIOCSIFFLAGS, &request);
}

static void sysctl_path(const struct linux_interface *interface, size_t which,
                        char path[PATH_BYTES])
{
    snprintf(path, PATH_BYTES, "/proc/sys/net/%s/conf/%s/%s", sysctls[which].family,
             interface->link.name, sysctls[which].name);
}

int interface_open(struct linux_interface *interface, const char *name, struct error *error)
{
    unsigned index = if_nametoindex(name);

    if (index == 0)
        return error_set(error, ENODEV, "there is no interface '%s'", name);

    int status = link_get(index, LINK_OWN_NAMESPACE, &interface->link);
    if (status < 0)
        return error_set(error, -status, "cannot look at %s: %s", name, strerror(-status));
    if (!interface->link.ethernet)
        return error_set(error, EINVAL, "%s is not an Ethernet interface", name);
    interface->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (interface->fd < 0)
        return error_set(error, errno, "cannot open %s: %s%s", name, strerror(errno),
                         errno == EPERM ? "; it takes root, or CAP_NET_RAW and CAP_NET_ADMIN" : "");
    interface->opened = true;

    struct sockaddr_ll address = {.sll_family = AF_PACKET, .sll_ifindex = (int)index};
    if (bind(interface->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_set(error, errno, "cannot open %s: %s", name, strerror(errno));
    return 0;
}

/* Whether it has an address of `family` that someone gave it. */
static bool has_address(const struct linux_interface *interface, int family)
{
    struct ifaddrs *all;
    bool found = false;

    if (getifaddrs(&all) < 0)
        return false;
    for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next) {
        const struct sockaddr_in6 *address = (const void *)one->ifa_addr;

        found = address && one->ifa_addr->sa_family == family &&
                strcmp(one->ifa_name, interface->link.name) == 0 &&
                (family != AF_INET6 || !IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr));
    }
    freeifaddrs(all);
    return found;
}

static void change_sysctl(struct linux_interface *interface, size_t which,
                          const struct device *device)
{
    char path[PATH_BYTES];
    uint64_t old;

    sysctl_path(interface, which, path);
    if (!sysfile_read(path, "", &old) || old == sysctls[which].value)
        return;
    if (sysfile_write(path, sysctls[which].value))
        interface->sysctls[which] = (struct saved_setting){true, (uint32_t)old};
    else
        device_notify(device, "cannot write %u to %s (%s), so the kernel may send on this port",
                      sysctls[which].value, path, strerror(errno));
}

static void silence_kernel(struct linux_interface *interface, const struct device *device)
{
    const char *name = interface->link.name;
    bool has_ipv6 = has_address(interface, AF_INET6);

    if (has_ipv6 || has_address(interface, AF_INET))
        device_notify(device,
                      "%s has addresses, so the kernel may answer on it too; remove them with "
                      "'ip address flush dev %s'",
                      name, name);
    if (interface->link.enslaved)
        device_notify(device,
                      "%s is in a bridge or bond, which gets its frames too; take it out with "
                      "'ip link set %s nomaster'",
                      name, name);
    /* Turning IPv6 off would delete the user's addresses for good. */
    if (!has_ipv6)
        change_sysctl(interface, SYSCTL_IPV6, device);
    change_sysctl(interface, SYSCTL_FORWARDING, device);
}

static void keep_frames_whole(struct linux_interface *interface, const struct device *device)
{
    const char *name = interface->link.name;

    for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
        if ((features[i].strips_tags && !interface->needs_inline_tags) ||
            !ethtool_feature(interface->fd, name, features[i].name))
            continue;
        ethtool_set_feature(interface->fd, name, features[i].name, false);
        if (!ethtool_feature(interface->fd, name, features[i].name))
            interface->features_off |= 1U << i;
        else
            device_notify(device, "%s %s the frames that it receives; run 'ethtool -K %s %s off'",
                          name, features[i].strips_tags ? "strips VLAN tags from" : "merges", name,
                          features[i].option);
    }
}

static int raise_mtu(struct linux_interface *interface, uint32_t mtu, struct error *error)
{
    const struct linux_link *link = &interface->link;

    if (link->mtu >= mtu)
        return 0;
    if (link->max_mtu && mtu > link->max_mtu)
        return error_set(error, EINVAL, "%s allows an MTU of at most %u, not %u", link->name,
                         link->max_mtu, mtu);

    int status = set_mtu(interface, mtu);
    if (status < 0)
        return error_set(error, -status, "cannot give %s MTU %u: %s", link->name, mtu,
                         strerror(-status));
    interface->mtu = (struct saved_setting){true, link->mtu};
    return 0;
}

/*
 * Uses a socket membership, which unlike the interface's flag ends even if the process is killed.
 */
static int make_promiscuous(const struct linux_interface *interface, struct error *error)
{
    struct packet_mreq request = {.mr_ifindex = (int)interface->link.index,
                                  .mr_type = PACKET_MR_PROMISC};

    if (setsockopt(interface->fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof(request)) < 0)
        return error_set(error, errno, "cannot make %s promiscuous: %s", interface->link.name,
                         strerror(errno));
    return 0;
}

/* A veth has no wire, and neither has a tap, unless someone has set the speed that it stands for.
 */
static bool is_nominal(const struct linux_link *link, uint64_t bps)
{
    return link->kind == LINK_VETH ||
           (link->kind == LINK_TAP && (bps == TAP_DEFAULT_BPS || bps == OLD_TAP_DEFAULT_BPS));
}

/* Leaves the info as it is, and returns false, if the driver cannot say now. */
static bool read_speed(const struct linux_interface *interface, struct device_info *info)
{
    uint64_t bps = ethtool_speed_bps(interface->fd, interface->link.name);

    if (!bps)
        return false;
    info->nominal_bps = is_nominal(&interface->link, bps) ? bps : 0;
    info->link_bps = info->nominal_bps ? 0 : bps;
    return true;
}

/* A NIC with no link may report its last speed, or none. Frame memory must do for its highest. */
static void read_first_speed(const struct linux_interface *interface, struct device_info *info)
{
    const char *name = interface->link.name;

    if (!read_speed(interface, info) || !ethtool_carrier(interface->fd, name))
        info->link_bps = max_u64(info->link_bps, ethtool_highest_speed_bps(interface->fd, name));
}

int interface_claim(struct linux_interface *interface, struct device *device, struct error *error)
{
    const struct linux_link *link = &interface->link;
    unsigned flags = interface->shared ? IFF_UP : IFF_UP | IFF_NOARP;

    read_first_speed(interface, &device->info); /* before a new MTU restarts the link */
    device->info.max_mtu = link->max_mtu;

    int status = sender_open(&interface->sender, device, link, error);
    if (status < 0 || (status = raise_mtu(interface, device->mtu, error)) < 0 ||
        (status = make_promiscuous(interface, error)) < 0)
        return status;
    if (!interface->shared)
        silence_kernel(interface, device);
    if ((link->flags & OUR_FLAGS) != flags) {
        status = set_flags(interface, flags);
        if (status < 0)
            return error_set(error, -status, "cannot bring %s up and set its ARP flag: %s",
                             link->name, strerror(-status));
        interface->flags = (struct saved_setting){true, link->flags};
    }
    /* Only now: vmxnet3 receives no frame over 3 KB if it comes up with LRO off. */
    keep_frames_whole(interface, device);
    kernel_driver_check(device, interface->fd);
    return 0;
}

bool interface_check_peer(const struct linux_interface *interface, const struct device *device)
{
    const char *name = interface->link.name;
    struct veth_peer peer;

    if (!veth_find_peer(&interface->link, &peer))
        return false;
    if (peer.link.mtu < device->mtu)
        device_notify(device,
                      "%s's peer has MTU %u, so longer frames to it are dropped; run "
                      "'%sip link set %s mtu %u'",
                      name, peer.link.mtu, peer.prefix, peer.link.name, device->mtu);
    if (interface->needs_inline_tags && device->spec->tagged && (peer.offloads_tags || !peer.seen))
        device_notify(device,
                      "XDP cannot see the VLAN tags of %s's peer while that offloads them; run "
                      "'%sethtool -K %s " VETH_TAG_FIX "'",
                      name, peer.prefix, peer.link.name);
    if (peer.offloads)
        device_notify(device,
                      "%s's peer has checksum or segmentation offload on, so its TCP and UDP will "
                      "fail; run '%sethtool -K %s " VETH_OFFLOAD_FIX "'",
                      name, peer.prefix, peer.link.name);
    return peer.offloads;
}

/* Linux unbinds our sockets for good as the interface leaves, even if it returns with its index. */
static bool is_bound(const struct linux_interface *interface)
{
    struct sockaddr_ll address = {0};
    socklen_t size = sizeof(address);

    return getsockname(interface->fd, (struct sockaddr *)&address, &size) == 0 &&
           (unsigned)address.sll_ifindex == interface->link.index;
}

bool interface_is_gone(const struct linux_interface *interface)
{
    struct ifreq request = {0};

    return !is_bound(interface) || control(interface, SIOCGIFINDEX, &request) < 0 ||
           (unsigned)request.ifr_ifindex != interface->link.index;
}

static void restore(const struct linux_interface *interface)
{
    char path[PATH_BYTES];

    if (interface->flags.changed)
        set_flags(interface, interface->flags.value);
    FOR_EACH_BIT (i, interface->features_off)
        ethtool_set_feature(interface->fd, interface->link.name, features[i].name, true);
    for (size_t i = 0; i < ARRAY_SIZE(sysctls); i++) {
        sysctl_path(interface, i, path);
        if (interface->sysctls[i].changed)
            sysfile_write(path, interface->sysctls[i].value);
    }
    if (interface->mtu.changed)
        set_mtu(interface, interface->mtu.value);
}

void interface_release(struct linux_interface *interface)
{
    if (!interface->opened)
        return;
    /* It may have another name by now. */
    if (is_bound(interface) && if_indextoname(interface->link.index, interface->link.name))
        restore(interface);
    sender_close(&interface->sender);
    close(interface->fd);
}

/*
 * IFF_RUNNING is cheap to read, but can trail the carrier by a second. Asking the driver is exact,
 * and makes recent kernels catch up, but takes their global network lock.
 */
bool interface_poll_link(struct linux_interface *interface, struct device *device)
{
    struct ifreq request = {0};
    tick_t now = eal_now();
    bool asks_driver = now >= interface->next_carrier_poll;

    if (asks_driver) {
        interface->next_carrier_poll = now + CARRIER_POLL_TICKS;
        interface->carrier = ethtool_carrier(interface->fd, interface->link.name);
    }

    bool up = interface->carrier && control(interface, SIOCGIFFLAGS, &request) == 0 &&
              (request.ifr_flags & IFF_RUNNING) && !interface_is_gone(interface);
    if (!up)
        interface->has_speed = false;
    else if (!interface->has_speed && (asks_driver || !interface->was_up))
        interface->has_speed = read_speed(interface, &device->info);
    return interface->was_up = up;
}

/*
 * Drivers differ in where they count a full ring: many use rx_missed_errors, and others rx_dropped,
 * where some count their errors again. Any other kind of interface tells its sender of a drop, and
 * that frame may be sent again.
 */
static void read_losses(struct linux_interface *interface, uint64_t unclaimed)
{
    enum link_kind kind = interface->link.kind;
    struct linux_link link;

    if ((kind != LINK_HARDWARE && kind != LINK_TAP) ||
        link_get(interface->link.index, LINK_OWN_NAMESPACE, &link) < 0)
        return;
    interface->nic_losses = (struct device_stats){
        .rx_missed = link.stats.rx_missed_errors +
                     sub_floor(link.stats.rx_dropped, unclaimed + link.stats.rx_errors),
        .rx_errors = link.stats.rx_errors,
        .tx_errors = kind == LINK_TAP ? 0 : link.stats.tx_errors + link.stats.tx_dropped,
    };
}

void interface_start_counting(struct linux_interface *interface)
{
    read_losses(interface, 0);
    interface->nic_losses_at_start = interface->nic_losses;
}

void interface_add_losses(struct linux_interface *interface, uint64_t unclaimed,
                          struct device_stats *stats)
{
    tick_t now = eal_now();

    if (now >= interface->next_loss_poll) {
        interface->next_loss_poll = now + LOSS_POLL_TICKS;
        read_losses(interface, unclaimed);
    }
    device_stats_add_since(stats, &interface->nic_losses, &interface->nic_losses_at_start);
}
