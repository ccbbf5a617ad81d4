/* Layouts of Ethernet, IP, UDP and RoCEv2 frames. Lengths leave out the FCS. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PRIORITIES 8

/* IEEE 802.3 and 802.1Q */
#define ETH_DESTINATION 0
#define ETH_SOURCE 6
#define ETH_TYPE 12
#define ETH_BYTES 14
#define ETH_MIN_FRAME_BYTES 60
#define ETH_OVERHEAD_BYTES 24 /* FCS, preamble and gap */
#define VLAN_TAG_BYTES 4
#define TAGGED_ETH_BYTES (ETH_BYTES + VLAN_TAG_BYTES)
#define VLAN_IDS 4096
#define VLAN_ID_MASK 0x0fff
#define VLAN_PCP_SHIFT 13

#define TYPE_IPV4 0x0800
#define TYPE_ARP 0x0806
#define TYPE_VLAN 0x8100
#define TYPE_IPV6 0x86dd
#define TYPE_MAC_CONTROL 0x8808
#define TYPE_PFC_TUNNEL 0x88b5 /* IEEE local experimental: PFC past drivers that swallow 0x8808 */

/* RFC 791 */
#define IPV4_TOS 1
#define IPV4_LENGTH 2
#define IPV4_FRAGMENT 6
#define IPV4_TTL 8
#define IPV4_PROTOCOL 9
#define IPV4_CHECKSUM 10
#define IPV4_SOURCE 12
#define IPV4_DESTINATION 16
#define IPV4_BYTES 20

/* RFC 8200 */
#define IPV6_LENGTH 4
#define IPV6_NEXT_HEADER 6
#define IPV6_HOP_LIMIT 7
#define IPV6_SOURCE 8
#define IPV6_DESTINATION 24
#define IPV6_BYTES 40

/* RFC 3168: the low two bits of the traffic class. DSCP is the other six. */
#define ECN_MASK 3
#define ECN_ECT0 2
#define ECN_CE 3
#define DSCP_SHIFT 2
#define DSCP_VALUES 64

#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define PROTOCOL_ICMPV6 58

#define UDP_DESTINATION 2
#define UDP_LENGTH 4
#define UDP_CHECKSUM 6
#define UDP_BYTES 8

/* RoCEv2: the base transport header and what follows it */
#define ROCE_UDP_PORT 4791
#define BTH_OPCODE 0
#define BTH_QP_WORD 4  /* FECN and BECN, then the destination QP in the low 24 bits */
#define BTH_BECN 0x40  /* in the first byte of that word */
#define BTH_PSN_WORD 8 /* ACK request, then the PSN in the low 24 bits */
#define BTH_BYTES 12
#define BTH_24_BITS 0xffffff
#define AETH_BYTES 4
#define AETH_KIND_MASK 0xe0
#define AETH_KIND_NAK 0x60
#define ICRC_BYTES 4

#define OPCODE_TRANSPORT_MASK 0xe0
#define OPCODE_OPERATION_MASK 0x1f
#define OPCODE_RC 0x00
#define OPCODE_UC 0x20
#define OPCODE_UD 0x60
#define OPCODE_XRC 0xa0
#define OPCODE_DC 0x40 /* NVIDIA's, in RD's range and with RC's operations */
#define OPCODE_RC_ACK 0x11
#define OPCODE_RC_SEND_LAST_INVALIDATE 0x16
#define OPCODE_RC_SEND_ONLY_INVALIDATE 0x17
#define OPCODE_XRC_ACK 0xb1
#define OPCODE_CNP 0x81

#define MANAGEMENT_QP 1 /* the connection manager's; QP 0 is InfiniBand's only */

/* For the connected transports. ACKs and CNPs do not, and often have a class of their own. */
static inline bool opcode_carries_data(unsigned opcode)
{
    unsigned transport = opcode & OPCODE_TRANSPORT_MASK, operation = opcode & OPCODE_OPERATION_MASK;

    if (transport != OPCODE_RC && transport != OPCODE_XRC && transport != OPCODE_DC)
        return transport == OPCODE_UC;
    return operation < OPCODE_RC_ACK || operation == OPCODE_RC_SEND_LAST_INVALIDATE ||
           operation == OPCODE_RC_SEND_ONLY_INVALIDATE;
}

/* Unaligned access in memory order. */
static inline uint32_t load32(const uint8_t *at)
{
    uint32_t value;

    memcpy(&value, at, sizeof(value));
    return value;
}

static inline uint64_t load64(const uint8_t *at)
{
    uint64_t value;

    memcpy(&value, at, sizeof(value));
    return value;
}

/* Unaligned access in network order, on a little-endian machine. */
static inline uint16_t load_be16(const uint8_t *at)
{
    uint16_t value;

    memcpy(&value, at, sizeof(value));
    return __builtin_bswap16(value);
}

static inline uint32_t load_be32(const uint8_t *at)
{
    return __builtin_bswap32(load32(at));
}

static inline void store_be16(uint8_t *at, uint16_t value)
{
    value = __builtin_bswap16(value);
    memcpy(at, &value, sizeof(value));
}

static inline void store_be32(uint8_t *at, uint32_t value)
{
    value = __builtin_bswap32(value);
    memcpy(at, &value, sizeof(value));
}

/* As opcode_carries_data, and for datagrams too, except the connection manager's. */
static inline bool bth_carries_data(const uint8_t *bth)
{
    return (bth[BTH_OPCODE] & OPCODE_TRANSPORT_MASK) == OPCODE_UD
               ? (load_be32(bth + BTH_QP_WORD) & BTH_24_BITS) > MANAGEMENT_QP
               : opcode_carries_data(bth[BTH_OPCODE]);
}

/* What a frame occupies on a cable. */
static inline uint32_t wire_bytes(uint32_t frame_bytes)
{
    return (frame_bytes < ETH_MIN_FRAME_BYTES ? ETH_MIN_FRAME_BYTES : frame_bytes) +
           ETH_OVERHEAD_BYTES;
}

/* The longest frame that an MTU allows. */
static inline uint32_t mtu_frame_bytes(uint32_t mtu)
{
    return mtu + ETH_BYTES + VLAN_TAG_BYTES;
}

/* RFC 1071: reduces a sum of words to 16 bits. */
static inline uint16_t checksum_fold(uint64_t sum)
{
    uint32_t low = (uint32_t)sum + (uint32_t)(sum >> 32);

    low += low < (uint32_t)sum;
    return (uint16_t)((low + (low << 16 | low >> 16)) >> 16);
}

/* The folded sum of an IPv4 header, in memory order: 0xffff when its checksum is right. */
static inline uint64_t ipv4_header_words(const uint8_t *ip, unsigned header_bytes)
{
    uint64_t sum =
        (uint64_t)load32(ip) + load32(ip + 4) + load32(ip + 8) + load32(ip + 12) + load32(ip + 16);

    for (unsigned at = IPV4_BYTES; at < header_bytes; at += 4)
        sum += load32(ip + at);
    return sum;
}

static inline uint16_t ipv4_header_sum(const uint8_t *ip, unsigned header_bytes)
{
    return checksum_fold(ipv4_header_words(ip, header_bytes));
}

/* Folding is a remainder by 0xffff, and a header with a version is not all zero. */
static inline bool ipv4_checksum_holds(const uint8_t *ip, unsigned header_bytes)
{
    uint64_t sum;

    if (header_bytes != IPV4_BYTES)
        return ipv4_header_words(ip, header_bytes) % 0xffff == 0;

    bool carry = __builtin_add_overflow(load64(ip), load64(ip + 8), &sum);
    carry = __builtin_add_overflow(sum, (uint64_t)load32(ip + 16) + carry, &sum);
    return (sum + carry) % 0xffff == 0;
}

/* For a header with no options. */
static inline void ipv4_set_checksum(uint8_t *ip)
{
    store_be16(ip + IPV4_CHECKSUM, 0);
    store_be16(ip + IPV4_CHECKSUM, __builtin_bswap16((uint16_t)~ipv4_header_sum(ip, IPV4_BYTES)));
}
