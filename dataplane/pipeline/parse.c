/* The parsing stage. */
#include "dataplane/paths/oam.h"
#include "dataplane/pipeline/predict.h"
#include "dataplane/pipeline/predict_wide.h"
#include "dataplane/pipeline/stages.h"
#include "lib/net/pfc.h"

#define META_SHIFT(field)                                                                          \
    (8 * (offsetof(struct frame_meta, field) - offsetof(struct frame_meta, reader)))

/* The fields after `next`, as one vector. */
static ALWAYS_INLINE __m128i new_meta(const struct rx_burst *burst, uint64_t l3, uint64_t version)
{
    return _mm_cvtsi64_si128((int64_t)(burst->worker->index | burst->port << META_SHIFT(ingress) |
                                       l3 << META_SHIFT(l3) | version << META_SHIFT(ip_version)));
}

static ALWAYS_INLINE void set_meta(struct rte_mbuf *mbuf, __m128i fields)
{
    _Static_assert(sizeof(struct frame_meta) ==
                       offsetof(struct frame_meta, reader) + sizeof(fields),
                   "the fields fill a vector");
    memcpy((char *)meta_of(mbuf) + offsetof(struct frame_meta, reader), &fields, sizeof(fields));
}

/* Copies what later stages need of the headers, so that few of them depend on the layout. */
static ALWAYS_INLINE void extract(struct rx_frame *frame, const uint8_t *data, uint32_t length,
                                  const struct headers headers, bool may_route)
{
    const uint8_t *bth = data + headers.l4 + UDP_BYTES;
    const unsigned flags = (headers.ip_version ? RX_IP : RX_NOT_IP) | (headers.roce ? RX_ROCE : 0) |
                           (headers.ip_version == 6 ? RX_IPV6 : 0) |
                           (headers_tagged(&headers) ? RX_TAGGED : 0);
    const unsigned vid =
        headers_tagged(&headers) ? RX_VID_TAGGED | (headers.tag & VLAN_ID_MASK) : 0;
    const uint64_t first_word =
        RX_KIND(VERDICT_ROUTE, flags, vid) | (uint64_t)(uint8_t)(bth - data)
                                                 << 8 * offsetof(struct rx_frame, bth);

    memcpy(frame, &first_word, sizeof(first_word));
    frame->l3_bytes = length - headers.l3;
    if (headers.roce) {
        uint32_t number = load_be32(bth + BTH_QP_WORD); /* its top byte will be the priority */
        uint32_t rest = (uint32_t)(qp_key_rest(0, 0, headers.ip_version, 0) >> 32);

        frame->key.addresses = address_pair(data + headers.l3, headers.ip_version);
        memcpy(frame->key.number, &number, sizeof(number));
        memcpy(&frame->key.vlan, &rest, sizeof(rest));
        frame->opcode = bth[BTH_OPCODE];
    } else {
        frame->key = (struct qp_key){.rest = QP_KEY_NOT_ROCE};
    }
    if (RARELY(headers.roce ? frame->opcode == OPCODE_MARKER : may_be_oam(data, &headers)))
        frame->flags |= RX_MAYBE_OAM;
    if (may_route && headers.ip_version == 4 &&
        RARELY(!ipv4_checksum_holds(data + headers.l3, (unsigned)headers.l4 - headers.l3)))
        frame->flags |= RX_BAD_CHECKSUM;
}

static NOINLINE void parse_unpredicted(struct rx_burst *burst, struct rx_frame *frame)
{
    struct rte_mbuf *mbuf = frame->mbuf;
    struct headers headers;
    enum parse_result parsed = parse_headers(frame->data, mbuf->data_len, mbuf->pkt_len, &headers);

    burst->bytes += mbuf->pkt_len;
    set_meta(mbuf, new_meta(burst, headers.l3, headers.ip_version));
    if (parsed != PARSE_OK && headers.type != TYPE_IPV4 && headers.type != TYPE_IPV6) {
        frame->verdict = VERDICT_ROUTE;
        rx_drop(burst, frame, DROP_TRUNCATED);
        return;
    }
    extract(frame, frame->data, mbuf->pkt_len, headers, burst->may_route);
    if (parsed != PARSE_OK) {
        frame->flags |= RX_BAD_IP;
        frame->drop_reason = parsed == PARSE_TRUNCATED ? DROP_TRUNCATED : DROP_MALFORMED;
    }
    if (!headers.ip_version && is_mac_control(frame->data))
        rx_leave(burst, frame, VERDICT_CONSUME_MAC_CONTROL);
    else if (headers.type == TYPE_MAC_CONTROL) /* tagged; untagging it would pause the next hop */
        rx_drop(burst, frame, DROP_MALFORMED);
    else if (mbuf->pkt_len < ETH_MIN_FRAME_BYTES)
        frame_pad(mbuf);
}

/* Parses frames for as long as they have one layout. Returns the first that does not. */
static ALWAYS_INLINE struct rx_frame *parse_run(struct rx_burst *burst, struct rx_frame *frame,
                                                unsigned l3, unsigned version)
{
    const struct rx_frame *const end = burst->frames + burst->count;
    const __m128i meta = new_meta(burst, l3, version);
    const bool may_route = burst->may_route;
    uint32_t bytes = 0; /* a predicted frame is under 64 KiB */

    do {
        struct rte_mbuf *mbuf = frame->mbuf;
        const uint8_t *data = frame->data;
        uint32_t length = mbuf->pkt_len;

        if (!has_predicted_layout(data, mbuf->data_len, length, l3, version))
            break;
        bytes += length;
        extract(frame, data, length, predicted_headers(data, length, l3, version), may_route);
        set_meta(mbuf, meta);
    } while (++frame < end);
    burst->bytes += bytes;
    return frame;
}

/* The frame must have at least TAGGED_ETH_BYTES. */
static NOINLINE struct rx_frame *parse_predicted(struct rx_burst *burst, struct rx_frame *frame)
{
    unsigned type = load_be16(frame->data + ETH_TYPE);

    if (type == TYPE_IPV4)
        return parse_run(burst, frame, ETH_BYTES, 4);
    if (type != TYPE_VLAN)
        return parse_run(burst, frame, ETH_BYTES, 6);
    if (load_be16(frame->data + ETH_TYPE + VLAN_TAG_BYTES) == TYPE_IPV4)
        return parse_run(burst, frame, TAGGED_ETH_BYTES, 4);
    return parse_run(burst, frame, TAGGED_ETH_BYTES, 6);
}

/* Only a burst's start is tried, so that other traffic pays for one failure at most. */
static ALWAYS_INLINE struct rx_frame *parse_wide(struct rx_burst *burst)
{
    const struct rx_frame *first = burst->frames;

    if (burst->count < WIDE_FRAMES || first->mbuf->data_len < ETH_BYTES ||
        load_be16(first->data + ETH_TYPE) != TYPE_IPV4 || !__builtin_cpu_supports("avx2"))
        return burst->frames;

    const size_t done = predict_wide(burst);
    const __m128i meta = new_meta(burst, ETH_BYTES, 4);
    for (const struct rx_frame *eight = first; eight < first + done; eight += WIDE_FRAMES) {
#pragma GCC unroll 8
        for (size_t i = 0; i < WIDE_FRAMES; i++)
            set_meta(eight[i].mbuf, meta);
    }
    return burst->frames + done;
}

void parse_burst(struct rx_burst *burst)
{
    struct ingress_counters *counters = &burst->worker->rxqs[burst->port]->counters;
    struct rte_mbuf *const *mbufs = burst->mbufs;
    const size_t count = burst->count;

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        struct rx_frame *frame = &burst->frames[i];

        frame->mbuf = mbufs[i];
        __builtin_prefetch(frame->data = frame_data(frame->mbuf), 1);
    }
    for (struct rx_frame *frame = parse_wide(burst), *next; frame < burst->frames + count;
         frame = next) {
        next = frame->mbuf->data_len >= TAGGED_ETH_BYTES ? parse_predicted(burst, frame) : frame;
        if (next == frame)
            parse_unpredicted(burst, next++);
    }
    STAT_ADD(counters->frames, count);
    STAT_ADD(counters->bytes, burst->bytes);
}
