#include "lib/net/icrc.h"

#include <libdeflate.h>

#define ROUTE_HEADER_BYTES 8 /* InfiniBand's local route header, taken as all ones */
#define IPV4_MAX_HEADER_BYTES 60

static uint32_t icrc_offset(const struct headers *headers)
{
    return (uint32_t)headers->l3 + headers->ip_bytes - ICRC_BYTES;
}

/* Sets to ones the fields that switches and routers may change. */
static void mask_variant_fields(uint8_t *ip, const struct headers *headers)
{
    uint8_t *udp = ip + (headers->l4 - headers->l3);

    if (headers->ip_version == 4) {
        ip[IPV4_TOS] = 0xff;
        ip[IPV4_TTL] = 0xff;
        store_be16(ip + IPV4_CHECKSUM, 0xffff);
    } else {
        store_be32(ip, load_be32(ip) | 0x0fffffff); /* traffic class and flow label */
        ip[IPV6_HOP_LIMIT] = 0xff;
    }
    store_be16(udp + UDP_CHECKSUM, 0xffff);
    udp[UDP_BYTES + BTH_QP_WORD] = 0xff;
}

static uint32_t icrc_of(const uint8_t *frame, const struct headers *headers)
{
    uint8_t masked[ROUTE_HEADER_BYTES + IPV4_MAX_HEADER_BYTES + UDP_BYTES + BTH_BYTES];
    uint32_t rest = (uint32_t)headers->l4 + UDP_BYTES + BTH_BYTES;
    uint32_t header_bytes = rest - headers->l3;

    memset(masked, 0xff, ROUTE_HEADER_BYTES);
    memcpy(masked + ROUTE_HEADER_BYTES, frame + headers->l3, header_bytes);
    mask_variant_fields(masked + ROUTE_HEADER_BYTES, headers);

    uint32_t crc = libdeflate_crc32(0, masked, ROUTE_HEADER_BYTES + header_bytes);
    return libdeflate_crc32(crc, frame + rest, icrc_offset(headers) - rest);
}

/* Alone among the frame's fields, the ICRC is little-endian. */
void icrc_write(uint8_t *frame, const struct headers *headers)
{
    uint32_t crc = icrc_of(frame, headers);

    memcpy(frame + icrc_offset(headers), &crc, sizeof(crc));
}

bool icrc_is_valid(const uint8_t *frame, const struct headers *headers)
{
    return load32(frame + icrc_offset(headers)) == icrc_of(frame, headers);
}
