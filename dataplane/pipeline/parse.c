/* The parsing stage. */
#include "dataplane/paths/oam.h"
#include "dataplane/pipeline/predict.h"
#include "dataplane/pipeline/stages.h"
#include "lib/net/pfc.h"

#define META_FIELDS_BYTES (sizeof(struct frame_meta) - offsetof(struct frame_meta, reader))

static ALWAYS_INLINE struct frame_meta new_meta(const struct rx_burst *burst, unsigned l3,
                                                unsigned version)
{
    return (struct frame_meta){.reader = (uint8_t)burst->worker->index,
                               .ingress = (uint8_t)burst->port,
                               .l3 = (uint8_t)l3,
                               .ip_version = (uint8_t)version};
}

/* Copies what later stages need of the headers, so that few of them depend on the layout. */
static ALWAYS_INLINE void extract(struct rx_frame *frame, const uint8_t *data, uint32_t length,
                                  const struct headers headers)
{
    const uint8_t *bth = data + headers.l4 + UDP_BYTES;
    const struct rx_frame head = {
        .verdict = VERDICT_ROUTE,
        .flags = (headers.ip_version ? RX_IP : RX_NOT_IP) | (headers.roce ? RX_ROCE : 0) |
                 (headers.ip_version == 6 ? RX_IPV6 : 0) |
                 (headers_tagged(&headers) ? RX_TAGGED : 0),
        .vid = headers_tagged(&headers) ? RX_VID_TAGGED | (headers.tag & VLAN_ID_MASK) : 0,
    };

    memcpy(frame, &head, offsetof(struct rx_frame, dscp));
    frame->dscp = headers.traffic_class >> DSCP_SHIFT;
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
        frame->opcode = 0;
    }
    if (RARELY(headers.roce ? frame->opcode == OPCODE_MARKER : may_be_oam(data, &headers)))
        frame->flags |= RX_MAYBE_OAM;
    if (headers.ip_version == 4 &&
        RARELY(!ipv4_checksum_holds(data + headers.l3, (unsigned)headers.l4 - headers.l3)))
        frame->flags |= RX_BAD_CHECKSUM;
}

static NOINLINE void parse_unpredicted(struct rx_burst *burst, struct rx_frame *frame)
{
    struct rte_mbuf *mbuf = frame->mbuf;
    struct headers headers;
    enum parse_result parsed = parse_headers(frame->data, mbuf->data_len, mbuf->pkt_len, &headers);

    burst->bytes += mbuf->pkt_len;
    *meta_of(mbuf) = new_meta(burst, headers.l3, headers.ip_version);
    if (parsed != PARSE_OK) {
        frame->verdict = VERDICT_ROUTE;
        rx_drop(burst, frame, parsed == PARSE_TRUNCATED ? DROP_TRUNCATED : DROP_MALFORMED);
        return;
    }
    extract(frame, frame->data, mbuf->pkt_len, headers);
    if (!headers.ip_version && is_mac_control(frame->data))
        rx_leave(burst, frame, VERDICT_CONSUME_MAC_CONTROL);
    else if (headers.type == TYPE_MAC_CONTROL) /* tagged; untagging it would pause the next hop */
        rx_drop(burst, frame, DROP_MALFORMED);
}

/* Parses frames for as long as they have one layout. Returns the first that does not. */
static ALWAYS_INLINE struct rx_frame *parse_run(struct rx_burst *burst, struct rx_frame *frame,
                                                unsigned l3, unsigned version)
{
    const struct rx_frame *const end = burst->frames + burst->count;
    const struct frame_meta meta = new_meta(burst, l3, version);
    uint32_t bytes = 0; /* a predicted frame is under 64 KiB */

    do {
        struct rte_mbuf *mbuf = frame->mbuf;
        const uint8_t *data = frame->data;
        uint32_t length = mbuf->pkt_len;

        if (!has_predicted_layout(data, mbuf->data_len, length, l3, version))
            break;
        bytes += length;
        extract(frame, data, length, predicted_headers(data, length, l3, version));
        memcpy(&meta_of(mbuf)->reader, &meta.reader, META_FIELDS_BYTES);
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
    for (struct rx_frame *frame = burst->frames, *next; frame < burst->frames + count;
         frame = next) {
        next = frame->mbuf->data_len >= TAGGED_ETH_BYTES ? parse_predicted(burst, frame) : frame;
        if (next == frame)
            parse_unpredicted(burst, next++);
    }
    STAT_ADD(counters->frames, count);
    STAT_ADD(counters->bytes, burst->bytes);
}
