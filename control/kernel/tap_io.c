/* Passes frames between the workers and the taps. */
#include "control/kernel/taps.h"

#include <errno.h>
#include <unistd.h>

#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/io/eal/eal.h"

#define FRAMES_PER_READ 32
#define PROTOCOL_HOP_BY_HOP 0
#define PROTOCOL_IGMP 2
#define ICMPV6_REDIRECT 137

void taps_deliver(struct taps *taps, const struct msg *msg)
{
    struct tap *tap = taps->of[interface_of(msg->port, msg->vlan)];

    if (tap && write(tap->fd, msg->bytes, msg->length) == msg->length)
        tap->to_kernel++;
    else if (tap)
        tap->lost++;
}

/* Group reports (MLD is the kernel's only multicast with options), and IPv6's redirects. */
static bool is_needless(const uint8_t *frame, uint32_t length, const struct headers *headers)
{
    if (headers->ip_version == 4)
        return headers->protocol == PROTOCOL_IGMP;
    if (headers->protocol == PROTOCOL_HOP_BY_HOP)
        return frame[headers->l3 + IPV6_DESTINATION] == 0xff;
    return headers->protocol == PROTOCOL_ICMPV6 && length > headers->l4 &&
           frame[headers->l4] == ICMPV6_REDIRECT;
}

/*
 * The kernel gets copies of dropped frames so that it sends ICMP errors, and it may forward one
 * instead, late and out of order. A source address that is not local identifies such a frame.
 */
static bool has_local_source(struct netlink *netlink, const uint8_t *ip, unsigned version,
                             bool *is_behind)
{
    struct ip_address source = ip_from(version, ip + (version == 4 ? IPV4_SOURCE : IPV6_SOURCE));

    if (ip_is_link_local(&source) || kernel_cache_has_address(&netlink->cache, &source))
        return true;
    *is_behind = netlink_poll(netlink, eal_now()); /* the address may be newer than the cache */
    return kernel_cache_has_address(&netlink->cache, &source);
}

/* Sets `is_behind` if it has used up a slice on reading the kernel's messages. */
static void send_frame(struct tap *tap, const uint8_t *frame, uint32_t length, bool *is_behind)
{
    struct taps *taps = tap->all;
    unsigned vlan = interface_vlan(tap->interface);
    struct headers headers;

    if (parse_headers(frame, length, length, &headers) != PARSE_OK ||
        (headers.ip_version &&
         (is_needless(frame, length, &headers) ||
          !has_local_source(taps->netlink, frame + headers.l3, headers.ip_version, is_behind))))
        tap->withheld++;
    else if (vlan ? cpu_tx_send_in_vlan(taps->sw, vlan, &taps->slow_path_ports, frame, length)
                  : cpu_tx_send(taps->sw, tap->interface, 0, frame, length))
        tap->from_kernel++;
    else
        tap->lost++;
}

void tap_read(evutil_socket_t fd, short what, void *argument)
{
    struct tap *tap = argument;
    uint8_t frame[MSG_MAX_BYTES];
    ssize_t length = 0;
    bool is_behind = false;

    (void)what;
    for (unsigned n = 0;
         n < FRAMES_PER_READ && !is_behind && (length = read(fd, frame, sizeof(frame))) > 0; n++)
        send_frame(tap, frame, (uint32_t)min_u64((uint64_t)length, sizeof(frame)), &is_behind);
    if (length < 0 && errno != EAGAIN && errno != EINTR) {
        event_del(tap->readable);
        tap->broken = tap->all->are_stale = true;
    }
}
