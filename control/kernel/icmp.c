#include "control/kernel/icmp.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/filter.h>
#include <rte_ip.h>

#include "dataplane/cpu/punt.h"

#define ICMP_HEADER_BYTES 8
#define IPV4_QUOTED_BYTES (576 - IPV4_BYTES - ICMP_HEADER_BYTES) /* RFC 1812, 4.3.2.3 */

/* Returns a socket that keeps none of what it would receive, or -1. */
static int open_raw(int family, int protocol)
{
    struct sock_filter discard = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program = {.len = 1, .filter = &discard};
    int fd = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
    return fd;
}

/* Runs in the namespace. */
static int open_both(void *argument)
{
    struct icmp_sockets *sockets = argument;

    sockets->ipv4 = open_raw(AF_INET, IPPROTO_ICMP);
    if (sockets->ipv4 < 0)
        return -errno;
    setsockopt(sockets->ipv4, SOL_IP, IP_TOS, &(int){IPTOS_PREC_INTERNETCONTROL}, sizeof(int));
    sockets->ipv6 = open_raw(AF_INET6, IPPROTO_ICMPV6);
    sockets->are_open = true;
    return 0;
}

int icmp_open(struct icmp_sockets *sockets, const struct netns *netns, struct error *error)
{
    int result = netns_run(netns, open_both, sockets);

    return result ? error_set(error, -result, "cannot open an ICMP socket (%s)", strerror(-result))
                  : 0;
}

void icmp_close(struct icmp_sockets *sockets)
{
    if (sockets->are_open)
        close(sockets->ipv4);
    if (sockets->are_open && sockets->ipv6 >= 0)
        close(sockets->ipv6);
    sockets->are_open = false;
}

/* RFC 1191. No error is about a later fragment, or about another error (RFC 1812, 4.3.2.7). */
static void send_ipv4(int fd, const struct too_long_packet *dropped, size_t bytes)
{
    const uint8_t *ip = dropped->packet;
    const size_t l4 = 4 * (size_t)(ip[0] & 0xf);
    struct {
        struct icmphdr header;
        uint8_t quote[IPV4_QUOTED_BYTES];
    } error = {.header = {ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED,
                          .un.frag.mtu = htons((uint16_t)dropped->mtu)}};
    struct sockaddr_in to = {.sin_family = AF_INET};

    if (load_be16(ip + IPV4_FRAGMENT) & IP_OFFMASK ||
        (ip[IPV4_PROTOCOL] == IPPROTO_ICMP && !ICMP_INFOTYPE(ip[l4])))
        return;
    bytes = min_u64(bytes, sizeof(error.quote));
    memcpy(error.quote, ip, bytes);
    memcpy(&to.sin_addr, ip + IPV4_SOURCE, sizeof(to.sin_addr));
    error.header.checksum = (uint16_t)~rte_raw_cksum(&error, ICMP_HEADER_BYTES + bytes);
    sendto(fd, &error, ICMP_HEADER_BYTES + bytes, 0, (struct sockaddr *)&to, sizeof(to));
}

/* RFC 4443, 3.2. The kernel fills in the checksum. */
static void send_ipv6(int fd, const struct too_long_packet *dropped, size_t bytes)
{
    const uint8_t *ip = dropped->packet;
    struct {
        struct icmp6_hdr header;
        uint8_t quote[sizeof(dropped->packet)];
    } error = {.header = {ICMP6_PACKET_TOO_BIG, .icmp6_mtu = htonl(dropped->mtu)}};
    struct sockaddr_in6 to = {.sin6_family = AF_INET6};

    if (ip[IPV6_NEXT_HEADER] == IPPROTO_ICMPV6 && !(ip[IPV6_BYTES] & ICMP6_INFOMSG_MASK))
        return;
    memcpy(error.quote, ip, bytes);
    memcpy(&to.sin6_addr, ip + IPV6_SOURCE, sizeof(to.sin6_addr));
    sendto(fd, &error, ICMP_HEADER_BYTES + bytes, 0, (struct sockaddr *)&to, sizeof(to));
}

/* An error that the kernel cannot route or has no room for is lost, as its own would be. */
void icmp_send_too_long(const struct icmp_sockets *sockets, const struct msg *msg)
{
    struct too_long_packet dropped = {0};
    size_t bytes = msg->length - sizeof(dropped.mtu);

    memcpy(&dropped, msg->bytes, msg->length);
    if (dropped.packet[0] >> 4 == 4)
        send_ipv4(sockets->ipv4, &dropped, bytes);
    else
        send_ipv6(sockets->ipv6, &dropped, bytes);
}
