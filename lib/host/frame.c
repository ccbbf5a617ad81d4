#include "lib/host/frame.h"

#include "lib/net/icrc.h"

#define HOP_LIMIT 64
#define IPV4_DONT_FRAGMENT 0x4000
#define BTH_PARTITION 2
#define DEFAULT_PARTITION 0xffff
#define FLOW_LABEL_MASK 0xfffff

/* Linux's rule for a connection that was given no label: the same in both directions. */
static uint32_t flow_label_of(uint32_t qp_number, uint32_t peer_qp_number)
{
    uint64_t product = (uint64_t)qp_number * peer_qp_number;

    product ^= product >> 20;
    product ^= product >> 40;
    return product & FLOW_LABEL_MASK;
}

static uint16_t source_port_of(uint32_t flow_label)
{
    return (uint16_t)(0xc000 | ((flow_label & 0x3fff) ^ flow_label >> 14));
}

uint8_t roce_write_ethernet(uint8_t *frame, const struct host_spec *spec,
                            const struct mac_address *destination, uint16_t type)
{
    uint8_t length = spec->vlan ? ETH_BYTES + VLAN_TAG_BYTES : ETH_BYTES;

    memcpy(frame + ETH_DESTINATION, destination->bytes, sizeof(destination->bytes));
    memcpy(frame + ETH_SOURCE, spec->mac.bytes, sizeof(spec->mac.bytes));
    if (spec->vlan) {
        store_be16(frame + ETH_TYPE, TYPE_VLAN);
        store_be16(frame + ETH_BYTES, spec->vlan);
    }
    store_be16(frame + length - sizeof(type), type);
    return length;
}

void roce_write_ipv6(uint8_t *ip, const struct ip_address *source,
                     const struct ip_address *destination, uint8_t protocol, uint8_t hop_limit)
{
    store_be32(ip, 6U << 28);
    store_be16(ip + IPV6_LENGTH, 0);
    ip[IPV6_NEXT_HEADER] = protocol;
    ip[IPV6_HOP_LIMIT] = hop_limit;
    memcpy(ip + IPV6_SOURCE, source->bytes, sizeof(source->bytes));
    memcpy(ip + IPV6_DESTINATION, destination->bytes, sizeof(destination->bytes));
}

static void write_ipv4(uint8_t *ip, const struct ip_address *source,
                       const struct ip_address *destination)
{
    ip[0] = 4 << 4 | IPV4_BYTES / 4;
    store_be16(ip + IPV4_FRAGMENT, IPV4_DONT_FRAGMENT);
    ip[IPV4_TTL] = HOP_LIMIT;
    ip[IPV4_PROTOCOL] = PROTOCOL_UDP;
    memcpy(ip + IPV4_SOURCE, source->bytes, 4);
    memcpy(ip + IPV4_DESTINATION, destination->bytes, 4);
}

void roce_template_init(struct roce_template *template, const struct host_spec *spec,
                        const struct host_path *path, uint32_t qp_number)
{
    bool ipv4 = spec->address.version == 4;
    uint32_t label = path->flow_label & FLOW_LABEL_MASK;

    if (!label)
        label = flow_label_of(qp_number, path->peer_qp_number);
    *template = (struct roce_template){
        .vlan = spec->vlan,
        .source_port = source_port_of(label),
        .ip_version = spec->address.version,
    };
    template->l3 =
        roce_write_ethernet(template->bytes, spec, &path->next_hop, ipv4 ? TYPE_IPV4 : TYPE_IPV6);
    template->l4 = template->l3 + (ipv4 ? IPV4_BYTES : IPV6_BYTES);

    uint8_t *ip = template->bytes + template->l3;
    if (ipv4) {
        write_ipv4(ip, &spec->address, &path->peer);
        template->ipv4_sum = __builtin_bswap16(ipv4_header_sum(ip, IPV4_BYTES));
    } else {
        roce_write_ipv6(ip, &spec->address, &path->peer, PROTOCOL_UDP, HOP_LIMIT);
        store_be32(ip, load_be32(ip) | label);
    }

    uint8_t *udp = template->bytes + template->l4;
    store_be16(udp, template->source_port);
    store_be16(udp + UDP_DESTINATION, ROCE_UDP_PORT);
    store_be16(udp + UDP_BYTES + BTH_PARTITION, DEFAULT_PARTITION);
    store_be32(udp + UDP_BYTES + BTH_QP_WORD, path->peer_qp_number & BTH_24_BITS);
}

void roce_finish(const struct roce_template *template, uint8_t *frame, uint32_t length,
                 uint32_t extension_bytes)
{
    const uint8_t *bth = frame + template->l4 + UDP_BYTES;
    uint32_t payload = roce_body_offset(template) + extension_bytes;
    uint32_t pad = length - ICRC_BYTES - roce_pad_bytes(bth);
    struct headers headers = {
        .ip_bytes = (uint16_t)(length - template->l3),
        .l3 = template->l3,
        .l4 = template->l4,
        .ip_version = template->ip_version,
    };

    /* Payloads differ between neighbouring frames, so that a mix-up of buffers breaks the ICRC. */
    memset(frame + payload, bth[BTH_BYTES - 1], pad - payload);
    memset(frame + pad, 0, roce_pad_bytes(bth));
    icrc_write(frame, &headers);
}

uint32_t roce_write_cnp(const struct roce_template *template, uint8_t dscp, uint8_t priority,
                        uint16_t identification, uint8_t *frame)
{
    struct roce_fields fields = {
        .body_bytes = CNP_RESERVED_BYTES,
        .pass = template->ip_version == 4 ? identification : 0,
        .opcode = OPCODE_CNP,
        .traffic_class = (uint8_t)(dscp << DSCP_SHIFT | ECN_ECT0),
        .priority = priority,
        .becn = true,
    };
    uint32_t length = roce_write_headers(template, &fields, frame);

    store_be16(frame + template->l4, 0);
    return length;
}
