#include "dataplane/pipeline/predict_wide.h"

#include <immintrin.h>

#include "dataplane/paths/oam.h"

#define AVX2 __attribute__((target("avx2")))

/* Offsets in a frame. */
#define AT_IP ETH_BYTES
#define AT_UDP (AT_IP + IPV4_BYTES)
#define AT_BTH (AT_UDP + UDP_BYTES)

/* One 32-bit word of each frame. Unlike __m256i, it has C's operators. */
typedef uint32_t lanes_t __attribute__((vector_size(WIDE_FRAMES * sizeof(uint32_t))));

/* Four words that follow one another in each frame. */
struct quad {
    lanes_t word[4];
};

/* Turns four rows of four words into four columns, in each half of the vectors. */
static AVX2 ALWAYS_INLINE struct quad transpose(struct quad rows)
{
    const lanes_t *row = rows.word;
    const __m256i low01 = _mm256_unpacklo_epi32((__m256i)row[0], (__m256i)row[1]);
    const __m256i low23 = _mm256_unpacklo_epi32((__m256i)row[2], (__m256i)row[3]);
    const __m256i high01 = _mm256_unpackhi_epi32((__m256i)row[0], (__m256i)row[1]);
    const __m256i high23 = _mm256_unpackhi_epi32((__m256i)row[2], (__m256i)row[3]);

    return (struct quad){{(lanes_t)_mm256_unpacklo_epi64(low01, low23),
                          (lanes_t)_mm256_unpackhi_epi64(low01, low23),
                          (lanes_t)_mm256_unpacklo_epi64(high01, high23),
                          (lanes_t)_mm256_unpackhi_epi64(high01, high23)}};
}

static AVX2 ALWAYS_INLINE lanes_t load_halves(const void *low, const void *high, size_t offset)
{
    return (lanes_t)_mm256_loadu2_m128i((const __m128i *)((const char *)high + offset),
                                        (const __m128i *)((const char *)low + offset));
}

/* The 16 bytes at `offset` from the pointer `member` of each frame. */
#define LOAD_QUAD(frames, member, offset)                                                          \
    transpose((struct quad){{load_halves((frames)[0].member, (frames)[4].member, offset),          \
                             load_halves((frames)[1].member, (frames)[5].member, offset),          \
                             load_halves((frames)[2].member, (frames)[6].member, offset),          \
                             load_halves((frames)[3].member, (frames)[7].member, offset)}})

static AVX2 ALWAYS_INLINE void store_quad(struct rx_frame *frames, size_t offset, struct quad words)
{
    const struct quad rows = transpose(words);

#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        _mm256_storeu2_m128i((__m128i *)((char *)&frames[i + 4] + offset),
                             (__m128i *)((char *)&frames[i] + offset), (__m256i)rows.word[i]);
}

static AVX2 ALWAYS_INLINE lanes_t from_big_endian(lanes_t words)
{
    return (lanes_t)_mm256_shuffle_epi8(
        (__m256i)words, _mm256_broadcastsi128_si256(
                            _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)));
}

static AVX2 ALWAYS_INLINE bool is_zero(lanes_t words)
{
    return _mm256_testz_si256((__m256i)words, (__m256i)words);
}

/* Zero where the checksum of an IPv4 header holds. */
static AVX2 ALWAYS_INLINE lanes_t checksum_error(lanes_t first, const struct quad *rest)
{
    lanes_t sum = first, high = first >> 16;

#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        sum += rest->word[i];
        high += rest->word[i] >> 16;
    }
    sum += high - (high << 16); /* of all ten halves */
    return ((sum & 0xffff) + (sum >> 16)) ^ 0xffff;
}

/* Adds the frames' lengths to `bytes`. False, with nothing done, unless all are usual. */
static AVX2 ALWAYS_INLINE bool parse_eight(struct rx_frame *frames, bool may_route, lanes_t *bytes)
{
    _Static_assert(offsetof(struct rte_mbuf, data_len) == offsetof(struct rte_mbuf, pkt_len) + 4,
                   "one load has both");
    const struct quad mbuf = LOAD_QUAD(frames, mbuf, offsetof(struct rte_mbuf, pkt_len));
    const lanes_t length = mbuf.word[0], l3_bytes = length - AT_IP;

    if (!is_zero(((mbuf.word[1] & 0xffff) - ETH_MIN_FRAME_BYTES) >> 31))
        return false;

    /* Words are read least byte first. The second of `start` is the IP header's first. */
    const struct quad start = LOAD_QUAD(frames, data, ETH_TYPE - 2);
    const struct quad ip = LOAD_QUAD(frames, data, AT_IP + 4);
    const struct quad udp = LOAD_QUAD(frames, data, AT_UDP);
    const lanes_t opcode = udp.word[2] & 0xff;
    lanes_t error = start.word[0] >> 16 ^ __builtin_bswap16(TYPE_IPV4);

    error |= (start.word[1] & 0xff) ^ 0x45; /* the version, and no options */
    error |= (from_big_endian(start.word[1]) & 0xffff) ^ l3_bytes;
    error |= ip.word[0] & __builtin_bswap32(0x3fff); /* a fragment */
    error |= (ip.word[1] & 0xff00) ^ (PROTOCOL_UDP << 8);
    error |= udp.word[0] >> 16 ^ __builtin_bswap16(ROCE_UDP_PORT);
    error |= from_big_endian(udp.word[1]) >> 16 ^ (length - AT_UDP);
    error |= (lanes_t)(opcode == OPCODE_MARKER);
    if (may_route)
        error |= checksum_error(start.word[1], &ip);
    if (!is_zero(error))
        return false;

    const lanes_t zero = {0};
    store_quad(frames, 0,
               (struct quad){{zero + RX_KIND_USUAL, opcode << 16 | AT_BTH, l3_bytes, zero}});
    store_quad(frames, offsetof(struct rx_frame, key),
               (struct quad){{ip.word[2], ip.word[3], from_big_endian(udp.word[3]),
                              zero + (uint32_t)(qp_key_rest(0, 0, 4, 0) >> 32)}});
    *bytes += length;
    return true;
}

AVX2 size_t predict_wide(struct rx_burst *burst)
{
    const bool may_route = burst->may_route;
    const size_t count = burst->count;
    lanes_t bytes = {0};
    size_t done = 0;

    while (done + WIDE_FRAMES <= count && parse_eight(burst->frames + done, may_route, &bytes))
        done += WIDE_FRAMES;
    for (size_t i = 0; i < WIDE_FRAMES; i++)
        burst->bytes += bytes[i];
    return done;
}
