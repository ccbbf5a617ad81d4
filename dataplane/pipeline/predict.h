/*
 * Header prediction. Nearly every frame is RoCE with no IP options and no padding, in one of four
 * layouts: IPv4 or IPv6, tagged or not. One vector comparison shows that a frame has a given layout
 * and is well formed and long enough for Ethernet. Any other frame goes to parse_headers, which
 * decides what is valid.
 */
#pragma once

#include <smmintrin.h>

#include "lib/net/headers.h"

static ALWAYS_INLINE unsigned predicted_l4(unsigned l3, unsigned version)
{
    return l3 + (version == 4 ? IPV4_BYTES : IPV6_BYTES);
}

/* `l3` and `version` should be constants. `readable` is at most `length`. */
static ALWAYS_INLINE bool has_predicted_layout(const uint8_t *frame, uint32_t readable,
                                               uint32_t length, unsigned l3, unsigned version)
{
    const int l4 = (int)predicted_l4(l3, version);
    const unsigned shortest = (unsigned)l4 + UDP_BYTES + BTH_BYTES + ICRC_BYTES;

    if (UNLIKELY(readable < (shortest < ETH_MIN_FRAME_BYTES ? ETH_MIN_FRAME_BYTES : shortest)) ||
        UNLIKELY(l3 != ETH_BYTES && load_be16(frame + ETH_TYPE) != TYPE_VLAN))
        return false;

    /*
     * The EtherType, ten bytes of IP, and UDP's destination port and length, are shuffled into
     * 16-bit words. The frame's length is then subtracted from the two lengths:
     *   type, version, IP length, fragment, protocol, UDP port, UDP length, high half of `length`
     */
    __m128i bytes = _mm_insert_epi32(_mm_loadu_si128((const __m128i *)(frame + l3 - 2)),
                                     (int)load32(frame + l4 + UDP_DESTINATION), 3);
    __m128i words = _mm_shuffle_epi8(
        bytes, version == 4
                   ? _mm_setr_epi8(1, 0, 2, -1, 5, 4, 9, 8, 11, -1, 13, 12, 15, 14, -1, -1)
                   : _mm_setr_epi8(1, 0, 2, -1, 7, 6, -1, -1, 8, -1, 13, 12, 15, 14, -1, -1));
    __m128i lengths =
        _mm_shuffle_epi8(_mm_cvtsi32_si128((int)length),
                         _mm_setr_epi8(-1, -1, -1, -1, 0, 1, -1, -1, -1, -1, -1, -1, 0, 1, 2, 3));
    __m128i expected = version == 4 ? _mm_setr_epi16(TYPE_IPV4, 0x45, (short)-l3, 0, PROTOCOL_UDP,
                                                     ROCE_UDP_PORT, (short)-l4, 0)
                                    : _mm_setr_epi16((short)TYPE_IPV6, 0x60, (short)-l4, 0,
                                                     PROTOCOL_UDP, ROCE_UDP_PORT, (short)-l4, 0);
    __m128i compared = _mm_setr_epi16(-1, version == 4 ? 0xff : 0xf0, -1, 0x3fff, -1, -1, -1, -1);

    return LIKELY(
        _mm_testz_si128(_mm_xor_si128(_mm_sub_epi16(words, lengths), expected), compared));
}

/* What parse_headers gives for a frame that has that layout. */
static ALWAYS_INLINE struct headers predicted_headers(const uint8_t *frame, uint32_t length,
                                                      unsigned l3, unsigned version)
{
    return (struct headers){
        .type = version == 4 ? TYPE_IPV4 : TYPE_IPV6,
        .tag = l3 == ETH_BYTES ? 0 : load_be16(frame + ETH_BYTES),
        .ip_bytes = (uint16_t)(length - l3),
        .l3 = (uint8_t)l3,
        .l4 = (uint8_t)predicted_l4(l3, version),
        .ip_version = (uint8_t)version,
        .traffic_class = ip_traffic_class(frame + l3, version),
        .protocol = PROTOCOL_UDP,
        .has_ports = true,
        .roce = true,
    };
}
