/*
 * The frame parser, shared by the switch and the host model. It reads only within the bytes it
 * is given, and whatever it accepts may be read up to the end of the last header that it names.
 */
#pragma once

#include "lib/net/wire.h"
#include "lib/util.h"

enum parse_result {
    PARSE_OK,
    PARSE_TRUNCATED, /* the frame ends before its Ethernet or IP header, or its IP length, say */
    PARSE_MALFORMED, /* an IP version or length is impossible */
};

struct headers {
    uint16_t type;      /* the EtherType after any 802.1Q tag */
    uint16_t tag;       /* that tag's PCP, DEI and VLAN, or 0 */
    uint16_t ip_bytes;  /* the whole IP packet, without Ethernet padding */
    uint8_t l3;         /* offset of what follows the Ethernet header: 14, or 18 if tagged */
    uint8_t l4;         /* offset of what follows the IP header */
    uint8_t ip_version; /* 4, 6, or 0 if not IP; the fields below and `l4` need IP */
    uint8_t traffic_class;
    uint8_t protocol;
    bool has_ports; /* TCP or UDP with 8 bytes of header, and not a fragment */
    bool roce;      /* a BTH follows the UDP header */
};

static inline bool headers_tagged(const struct headers *headers)
{
    return headers->l3 != ETH_BYTES;
}

/* The DSCP and ECN of an IP header. */
static ALWAYS_INLINE uint8_t ip_traffic_class(const uint8_t *ip, unsigned version)
{
    return version == 4 ? ip[IPV4_TOS] : (uint8_t)(load_be16(ip) >> 4);
}

/* A router does not judge TCP or UDP, so an odd header is no error. It only is not RoCE. */
static ALWAYS_INLINE void parse_transport(const uint8_t *frame, uint32_t readable,
                                          struct headers *headers)
{
    uint32_t l4 = headers->l4;
    uint32_t l4_bytes = (uint32_t)headers->l3 + headers->ip_bytes - l4;

    if (UNLIKELY(headers->protocol != PROTOCOL_UDP && headers->protocol != PROTOCOL_TCP) ||
        UNLIKELY(l4_bytes < UDP_BYTES || readable < l4 + UDP_BYTES))
        return;
    headers->has_ports = true;
    /* The four bytes after the BTH are the AETH of an ACK, and in any case at least the ICRC. */
    headers->roce = headers->protocol == PROTOCOL_UDP &&
                    load_be16(frame + l4 + UDP_DESTINATION) == ROCE_UDP_PORT &&
                    l4_bytes >= UDP_BYTES + BTH_BYTES + ICRC_BYTES &&
                    readable >= l4 + UDP_BYTES + BTH_BYTES + AETH_BYTES &&
                    load_be16(frame + l4 + UDP_LENGTH) == l4_bytes;
}

static ALWAYS_INLINE enum parse_result parse_ipv4(const uint8_t *frame, uint32_t readable,
                                                  uint32_t length, struct headers *headers)
{
    const uint8_t *ip = frame + headers->l3;

    if (UNLIKELY(readable < (uint32_t)headers->l3 + IPV4_BYTES))
        return PARSE_TRUNCATED;

    uint32_t header_bytes = (ip[0] & 0x0fU) * 4;
    uint32_t total = load_be16(ip + IPV4_LENGTH);
    if (UNLIKELY(ip[0] >> 4 != 4 || header_bytes < IPV4_BYTES || total < header_bytes))
        return PARSE_MALFORMED;
    if (UNLIKELY(length < headers->l3 + total || readable < headers->l3 + header_bytes))
        return PARSE_TRUNCATED;
    headers->ip_version = 4;
    headers->ip_bytes = (uint16_t)total;
    headers->l4 = (uint8_t)(headers->l3 + header_bytes);
    headers->traffic_class = ip_traffic_class(ip, 4);
    headers->protocol = ip[IPV4_PROTOCOL];
    if (LIKELY(!(load_be16(ip + IPV4_FRAGMENT) & 0x3fff))) /* no more fragments, and no offset */
        parse_transport(frame, readable, headers);
    return PARSE_OK;
}

static ALWAYS_INLINE enum parse_result parse_ipv6(const uint8_t *frame, uint32_t readable,
                                                  uint32_t length, struct headers *headers)
{
    const uint8_t *ip = frame + headers->l3;

    if (UNLIKELY(readable < (uint32_t)headers->l3 + IPV6_BYTES))
        return PARSE_TRUNCATED;
    if (UNLIKELY(ip[0] >> 4 != 6))
        return PARSE_MALFORMED;

    uint32_t total = (uint32_t)IPV6_BYTES + load_be16(ip + IPV6_LENGTH);
    if (UNLIKELY(length < headers->l3 + total || total > UINT16_MAX))
        return PARSE_TRUNCATED;
    headers->ip_version = 6;
    headers->ip_bytes = (uint16_t)total;
    headers->l4 = (uint8_t)(headers->l3 + IPV6_BYTES);
    headers->traffic_class = ip_traffic_class(ip, 6);
    headers->protocol = ip[IPV6_NEXT_HEADER];
    parse_transport(frame, readable, headers);
    return PARSE_OK;
}

/*
 * Parses a frame of `length` bytes, of which the first `readable` are at `frame`. The two differ
 * for chained buffers, and where the payload is left out. After a failure, `ip_version` is 0.
 */
static ALWAYS_INLINE enum parse_result parse_headers(const uint8_t *frame, uint32_t readable,
                                                     uint32_t length, struct headers *headers)
{
    *headers = (struct headers){.l3 = ETH_BYTES};
    if (UNLIKELY(readable < ETH_BYTES))
        return PARSE_TRUNCATED;
    headers->type = load_be16(frame + ETH_TYPE);
    if (UNLIKELY(headers->type == TYPE_VLAN)) {
        if (readable < ETH_BYTES + VLAN_TAG_BYTES)
            return PARSE_TRUNCATED;
        headers->tag = load_be16(frame + ETH_BYTES);
        headers->type = load_be16(frame + ETH_TYPE + VLAN_TAG_BYTES);
        headers->l3 = ETH_BYTES + VLAN_TAG_BYTES;
    }
    if (LIKELY(headers->type == TYPE_IPV4))
        return parse_ipv4(frame, readable, length, headers);
    if (headers->type == TYPE_IPV6)
        return parse_ipv6(frame, readable, length, headers);
    return PARSE_OK;
}
