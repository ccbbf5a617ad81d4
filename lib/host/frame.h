/*
 * Builds RoCEv2 frames from a template of all that is constant in a connection. It keeps no state,
 * and writes only to the caller's buffers.
 */
#pragma once

#include "lib/host/host.h"
#include "lib/net/headers.h"

#define OPCODE_SEND_FIRST 0x00
#define OPCODE_SEND_MIDDLE 0x01
#define OPCODE_SEND_LAST 0x02
#define OPCODE_SEND_ONLY 0x04
#define OPCODE_WRITE_FIRST 0x06
#define OPCODE_WRITE_MIDDLE 0x07
#define OPCODE_WRITE_LAST 0x08
#define OPCODE_WRITE_ONLY 0x0a

#define IPV4_IDENTIFICATION 4
#define BTH_FLAGS 1
#define BTH_PAD_SHIFT 4
#define BTH_ACK_REQUEST 0x80 /* in the first byte of BTH_PSN_WORD */
#define RETH_BYTES 16
#define CNP_RESERVED_BYTES 16
#define AETH_ACK_NO_CREDITS 0x1f
#define AETH_NAK_SEQUENCE 0x60
/* Ours, with a reserved code. It asks for as many frames as stand in the place of the MSN. */
#define AETH_NAK_SELECTIVE 0x7f

/*
 * Each time that a sender goes back, it starts a new pass. A pass and a PSN together give the
 * order of sending, which lets a receiver tell a late frame from a retransmitted one. The pass
 * travels in the IPv4 identification, which is free when fragmenting is forbidden (RFC 6864).
 * IPv6 has only its flow label, and routers hash that; so there it takes the seven reserved bits
 * before the PSN, which receivers ignore, and which stay zero until something is resent.
 */
#define PASS_MASK 0x7f

struct roce_template {
    uint8_t bytes[HOST_HEADER_BYTES];
    uint32_t ipv4_sum; /* of the header's constant words */
    uint16_t vlan;
    uint16_t source_port;
    uint8_t l3;
    uint8_t l4;
    uint8_t ip_version;
};

/* What differs from frame to frame. */
struct roce_fields {
    uint32_t psn;
    uint32_t body_bytes; /* extension headers and payload, without padding */
    uint16_t pass;
    uint8_t opcode;
    uint8_t traffic_class;
    uint8_t priority;
    bool ack_request;
    bool becn;
};

void roce_template_init(struct roce_template *template, const struct host_spec *spec,
                        const struct host_path *path, uint32_t qp_number);

/* Writes an Ethernet header from this host, and returns its length. */
uint8_t roce_write_ethernet(uint8_t *frame, const struct host_spec *spec,
                            const struct mac_address *destination, uint16_t type);

/* Writes an IPv6 header, with a payload length of zero. */
void roce_write_ipv6(uint8_t *ip, const struct ip_address *source,
                     const struct ip_address *destination, uint8_t protocol, uint8_t hop_limit);

/* Fills in the payload, padding and ICRC of a frame whose headers are written. */
void roce_finish(const struct roce_template *template, uint8_t *frame, uint32_t length,
                 uint32_t extension_bytes);

static inline uint32_t roce_body_offset(const struct roce_template *template)
{
    return (uint32_t)template->l4 + UDP_BYTES + BTH_BYTES;
}

static inline uint32_t roce_pad_bytes(const uint8_t *bth)
{
    return bth[BTH_FLAGS] >> BTH_PAD_SHIFT & 3;
}

static inline uint8_t roce_pass(const uint8_t *frame, const struct headers *headers)
{
    if (headers->ip_version == 4)
        return frame[headers->l3 + IPV4_IDENTIFICATION + 1] & PASS_MASK;
    return frame[headers->l4 + UDP_BYTES + BTH_PSN_WORD] & PASS_MASK;
}

/* Writes HOST_HEADER_BYTES, with zeros after the BTH, and returns the whole frame's length. */
static ALWAYS_INLINE uint32_t roce_write_headers(const struct roce_template *template,
                                                 const struct roce_fields *fields,
                                                 uint8_t *restrict frame)
{
    uint8_t *ip = frame + template->l3;
    uint8_t *udp = frame + template->l4;
    uint8_t *bth = udp + UDP_BYTES;
    uint32_t pad = -fields->body_bytes & 3;
    uint32_t udp_bytes = UDP_BYTES + BTH_BYTES + fields->body_bytes + pad + ICRC_BYTES;
    uint32_t psn_flags = fields->ack_request ? BTH_ACK_REQUEST : 0;

    memcpy(frame, template->bytes, HOST_HEADER_BYTES);
    if (template->vlan)
        store_be16(frame + ETH_BYTES,
                   (uint16_t)(fields->priority << VLAN_PCP_SHIFT | template->vlan));
    if (template->ip_version == 4) {
        uint32_t ip_bytes = IPV4_BYTES + udp_bytes;
        uint32_t sum = template->ipv4_sum + fields->traffic_class + ip_bytes + fields->pass;

        ip[IPV4_TOS] = fields->traffic_class;
        store_be16(ip + IPV4_LENGTH, (uint16_t)ip_bytes);
        store_be16(ip + IPV4_IDENTIFICATION, fields->pass);
        store_be16(ip + IPV4_CHECKSUM, (uint16_t)~checksum_fold(sum));
    } else {
        store_be16(
            ip, (uint16_t)(load_be16(template->bytes + template->l3) | fields->traffic_class << 4));
        store_be16(ip + IPV6_LENGTH, (uint16_t)udp_bytes);
        psn_flags |= fields->pass & PASS_MASK;
    }
    store_be16(udp + UDP_LENGTH, (uint16_t)udp_bytes);
    bth[BTH_OPCODE] = fields->opcode;
    bth[BTH_FLAGS] = (uint8_t)(pad << BTH_PAD_SHIFT);
    bth[BTH_QP_WORD] = fields->becn ? BTH_BECN : 0;
    store_be32(bth + BTH_PSN_WORD, psn_flags << 24 | (fields->psn & BTH_24_BITS));
    return template->l4 + udp_bytes;
}

/* Writes a CNP as a ConnectX-4 Lx makes it, down to the UDP source port of 0. */
uint32_t roce_write_cnp(const struct roce_template *template, uint8_t dscp, uint8_t priority,
                        uint16_t identification, uint8_t *frame);
