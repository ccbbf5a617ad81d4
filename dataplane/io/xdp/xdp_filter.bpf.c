/*
 * Runs in the kernel. Gives each frame to the AF_XDP socket of its queue, unless it is management
 * traffic for one of the interface's own addresses. With no addresses, the kernel gets nothing.
 */
#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#define typeof __typeof__ /* which libbpf uses, and strict C11 lacks */
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "dataplane/io/xdp/xdp_filter.h"

#define IPV4_FRAGMENT_OFFSET 0x1fff /* RFC 791 3.1 */
#define ARP_TARGET_AT 24            /* RFC 826, for Ethernet and IPv4 */
#define ND_TARGET_AT 8              /* RFC 4861 4.3 */
#define ROCE_PORT 4791

struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(max_entries, XDP_MAX_SOCKETS);
    __type(key, __u32);
    __type(value, __u32);
} sockets SEC(".maps");

/* Twice the limit, since new addresses are added before the old are removed. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 2 * XDP_MAX_ADDRESSES);
    __type(key, struct xdp_address);
    __type(value, __u32);
} addresses SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, XDP_MAX_SERVICES);
    __type(key, struct xdp_service);
    __type(value, __u32);
} services SEC(".maps");

/* Frames on a queue that was added after the start. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} no_socket_drops SEC(".maps");

static __always_inline bool is_own_ipv4(const void *bytes)
{
    struct xdp_address address = {{0, 0, bpf_htonl(0xffff)}};

    __builtin_memcpy(&address.words[3], bytes, sizeof(address.words[3]));
    return bpf_map_lookup_elem(&addresses, &address);
}

static __always_inline bool is_own_ipv6(const void *bytes)
{
    struct xdp_address address;

    __builtin_memcpy(&address, bytes, sizeof(address));
    return bpf_map_lookup_elem(&addresses, &address);
}

static __always_inline bool is_passed_service(__u16 protocol, __u16 number)
{
    struct xdp_service service = {protocol, number};

    return bpf_map_lookup_elem(&services, &service);
}

/* `payload` follows the IP header of a frame that is addressed to the interface. */
static __always_inline bool is_management(__u8 protocol, const __u8 *payload, const __u8 *end)
{
    if (payload + 4 > end)
        return false;

    __u16 source = payload[0] << 8 | payload[1], destination = payload[2] << 8 | payload[3];
    switch (protocol) {
    case IPPROTO_ICMP: /* errors always pass, or path-MTU discovery would hang a session */
        return (payload[0] != ICMP4_ECHO && payload[0] != ICMP4_ECHO_REPLY) ||
               is_passed_service(protocol, payload[0]);
    case IPPROTO_ICMPV6:
        return (payload[0] != ICMP6_ECHO && payload[0] != ICMP6_ECHO_RESPONSE) ||
               is_passed_service(protocol, payload[0]);
    case IPPROTO_UDP: /* RoCE's source port is only entropy */
        if (destination == ROCE_PORT)
            return is_passed_service(protocol, destination);
        break;
    default:
        break;
    }
    return is_passed_service(protocol, destination) || is_passed_service(protocol, source);
}

static __always_inline bool ipv4_is_for_kernel(const struct iphdr *ip, const __u8 *end)
{
    if ((const __u8 *)(ip + 1) > end || !is_own_ipv4(&ip->daddr))
        return false;
    return ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET) ||
           is_management(ip->protocol, (const __u8 *)ip + (long)ip->ihl * 4, end);
}

static __always_inline bool ipv6_is_for_kernel(const struct ipv6hdr *ip, const __u8 *end)
{
    const __u8 *payload = (const __u8 *)(ip + 1);

    if (payload + 1 > end)
        return false;
    /* These two come to multicast addresses. */
    if (ip->nexthdr == IPPROTO_ICMPV6 && payload[0] == ICMP6_NEIGHBOR_SOLICITATION)
        return payload + ND_TARGET_AT + sizeof(struct xdp_address) <= end &&
               is_own_ipv6(payload + ND_TARGET_AT);
    if (ip->nexthdr == IPPROTO_ICMPV6 && payload[0] == ICMP6_ROUTER_ADVERTISEMENT &&
        is_passed_service(IPPROTO_ICMPV6, ICMP6_ROUTER_ADVERTISEMENT))
        return true;
    return is_own_ipv6(&ip->daddr) &&
           (ip->nexthdr == IPPROTO_FRAGMENT || is_management(ip->nexthdr, payload, end));
}

static __always_inline bool is_for_kernel(const struct ethhdr *ethernet, const __u8 *end)
{
    const __u8 *payload = (const __u8 *)(ethernet + 1);

    if (payload > end)
        return false;
    switch (bpf_ntohs(ethernet->h_proto)) {
    case ETH_P_ARP:
        return payload + ARP_TARGET_AT + sizeof(__u32) <= end &&
               is_own_ipv4(payload + ARP_TARGET_AT);
    case ETH_P_IP:
        return ipv4_is_for_kernel((const void *)payload, end);
    case ETH_P_IPV6:
        return ipv6_is_for_kernel((const void *)payload, end);
    default:
        return false;
    }
}

SEC("xdp") int rocesw(struct xdp_md *context);

int rocesw(struct xdp_md *context)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the verifier turns these into pointers */
    if (is_for_kernel((const void *)(long)context->data, (const void *)(long)context->data_end))
        return XDP_PASS;

    int action = (int)bpf_redirect_map(&sockets, context->rx_queue_index, XDP_DROP);
    if (action != XDP_REDIRECT) {
        __u32 first = 0;
        __u64 *count = bpf_map_lookup_elem(&no_socket_drops, &first);

        if (count)
            __sync_fetch_and_add(count, 1);
    }
    return action;
}
