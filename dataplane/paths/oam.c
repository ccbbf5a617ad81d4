#include "dataplane/paths/oam.h"

#include "dataplane/l2/vlan.h"
#include "dataplane/plan/reservation.h"
#include "dataplane/qos/enqueue.h"
#include "dataplane/qos/handoff.h"

#define MAGIC 0x52535731 /* "RSW1" */
#define OAM_TTL (OAM_MOST_HOPS + 1)
#define DONT_FRAGMENT 0x4000
#define FLOW_LABEL_MASK 0xfffff
#define DEFAULT_PARTITION 0xffff

enum {
    AT_KIND = 4,
    AT_FLAGS = 5,
    AT_WORKER = 6,
    AT_MORE_FLAGS = 7,
    AT_ORIGIN = 8,
    AT_SUBJECT = 16,
    AT_NUMBER = 20,
    AT_SENT = 24,
    QUERY_BYTES = 32,
    AT_MBPS = 32,                 /* in a reservation request */
    SHORT_RESERVATION_BYTES = 36, /* from release 0.1.0 */
    AT_QP = 36,
    AT_WANTED_MBPS = 40,
    AT_CEILING = 44,
    AT_STEPS = 46,
    AT_DSCP = 47,
    RESERVATION_BYTES = 48,
    AT_LEAF = 32,
    AT_RECEIVED = 40,
    AT_PORT_BYTES = 48,
    AT_PORT_OAM_MSGS = 52,
    AT_PORT_MBPS = 56,
    ECHO_BYTES = 60,
    AT_RESERVED_MBPS = 40, /* in an echo that has loads */
    AT_LIMIT_MBPS = 44,
    AT_ECHO_STEPS = 48,
    AT_PATH_HOPS = 49,
    AT_IDLE_MBPS = 52,
};

enum {
    FLAG_ECHO = 1,
    FLAG_PAUSING = 2,
    FLAG_CONGESTED = 4,
    FLAG_RETRACE = 8,
    FLAG_DRAINED = 16,
    FLAG_PREEMPTS = 32,
};

enum {
    MORE_FOR_CORE = 1,
    MORE_PLANS_CORE = 2,
    MORE_ANNOUNCED = 4,
    MORE_HAS_LOADS = 8,
    MORE_PASSED_A_DRAIN = 16,
    MORE_CORE_IS_FULL = 32,
    MORE_IDLES = 64,
    MORE_UNMARKED = 128,
};

static uint64_t load_be64(const uint8_t *at)
{
    return __builtin_bswap64(load64(at));
}

static void store_be64(uint8_t *at, uint64_t value)
{
    store_be32(at, (uint32_t)(value >> 32));
    store_be32(at + 4, (uint32_t)value);
}

static unsigned ip_header_bytes(unsigned version)
{
    return version == 4 ? IPV4_BYTES : IPV6_BYTES;
}

static unsigned body_bytes(const struct oam_msg *oam)
{
    return oam->echo ? ECHO_BYTES : oam->kind == OAM_RESERVATION ? RESERVATION_BYTES : QUERY_BYTES;
}

unsigned oam_exchange_bytes(unsigned ip_version)
{
    unsigned headers = ETH_BYTES + ip_header_bytes(ip_version) + UDP_BYTES;

    return wire_bytes(headers + QUERY_BYTES) + wire_bytes(headers + ECHO_BYTES);
}

struct flow_hdr flow_hdr_of(const uint8_t *data, const struct headers *headers)
{
    const uint8_t *ip = data + headers->l3, *udp = data + headers->l4;
    bool ipv4 = headers->ip_version == 4;
    size_t address_bytes = ipv4 ? 4 : 16;
    struct flow_hdr flow_hdr = {
        .source.version = headers->ip_version,
        .destination.version = headers->ip_version,
        .dscp = headers->traffic_class >> DSCP_SHIFT,
        .source_port = load_be16(udp),
        .flow_label = ipv4 ? 0 : load_be32(ip) & FLOW_LABEL_MASK,
        .qp = headers->roce ? load_be32(udp + UDP_BYTES + BTH_QP_WORD) & BTH_24_BITS : 0,
    };

    memcpy(flow_hdr.source.bytes, ip + (ipv4 ? IPV4_SOURCE : IPV6_SOURCE), address_bytes);
    memcpy(flow_hdr.destination.bytes, ip + (ipv4 ? IPV4_DESTINATION : IPV6_DESTINATION),
           address_bytes);
    return flow_hdr;
}

void flow_hdr_set_high_priority(const struct worker *worker, unsigned port,
                                struct flow_hdr *flow_hdr)
{
    const uint8_t *priorities = worker->tables->config->dscp_priority;
    uint8_t lossless = worker->tables->profile->ports[port].lossless;
    int best = -1;

    /* Class selectors come first, since other routers are most likely to know them. */
    for (unsigned n = 0; n < DSCP_VALUES && best < PRIORITIES - 1; n++) {
        unsigned dscp = (PRIORITIES - 1 - n % PRIORITIES) * PRIORITIES + n / PRIORITIES;

        if (!(lossless >> priorities[dscp] & 1) && priorities[dscp] > best) {
            best = priorities[dscp];
            flow_hdr->dscp = (uint8_t)dscp;
        }
    }
    flow_hdr->priority = priorities[flow_hdr->dscp];
}

static void read_reservation(const uint8_t *at, bool is_short, struct oam_msg *oam)
{
    oam->mbps = load_be32(at + AT_MBPS);
    oam->wanted_mbps = is_short ? oam->mbps : load_be32(at + AT_WANTED_MBPS);
    oam->qp = is_short ? 0 : load_be32(at + AT_QP) & BTH_24_BITS;
    oam->ceiling = is_short ? LINK_FULL : load_be16(at + AT_CEILING);
    oam->steps = is_short ? 0 : at[AT_STEPS];
    oam->dscp = is_short ? 0 : at[AT_DSCP] % DSCP_VALUES;
}

void oam_note_drain(struct rte_mbuf *frame)
{
    uint8_t *udp = frame_data(frame) + frame_headers(frame).l4;

    udp[UDP_BYTES + AT_MORE_FLAGS] |= MORE_PASSED_A_DRAIN;
}

bool oam_read(const struct rte_mbuf *frame, struct oam_msg *oam, struct flow_hdr *flow_hdr)
{
    const uint8_t *data = frame_data(frame);
    struct headers headers;

    if (parse_headers(data, frame->data_len, frame->pkt_len, &headers) != PARSE_OK ||
        !may_be_oam(data, &headers))
        return false;

    unsigned start = headers.l4 + UDP_BYTES + (headers.roce ? BTH_BYTES : 0U);
    uint64_t bytes = sub_floor(min_u64(frame->data_len, headers.l3 + headers.ip_bytes), start);
    const uint8_t *at = data + start;
    if (bytes < QUERY_BYTES || load_be32(at) != MAGIC || at[AT_KIND] >= OAM_KINDS)
        return false;

    *flow_hdr = flow_hdr_of(data, &headers);
    *oam = (struct oam_msg){
        .kind = at[AT_KIND],
        .echo = at[AT_FLAGS] & FLAG_ECHO,
        .worker = at[AT_WORKER],
        .origin = load_be64(at + AT_ORIGIN),
        .subject = load_be32(at + AT_SUBJECT),
        .number = load_be32(at + AT_NUMBER),
        .sent_at = load_be64(at + AT_SENT),
        .retrace = at[AT_FLAGS] & FLAG_RETRACE,
        .preempts = at[AT_FLAGS] & FLAG_PREEMPTS,
        .drained = at[AT_FLAGS] & FLAG_DRAINED,
        .pausing = at[AT_FLAGS] & FLAG_PAUSING,
        .congested = at[AT_FLAGS] & FLAG_CONGESTED,
        .for_core = at[AT_MORE_FLAGS] & MORE_FOR_CORE,
        .plans_core = at[AT_MORE_FLAGS] & MORE_PLANS_CORE,
        .announced = at[AT_MORE_FLAGS] & MORE_ANNOUNCED,
        .has_loads = at[AT_MORE_FLAGS] & MORE_HAS_LOADS,
        .passed_a_drain = at[AT_MORE_FLAGS] & MORE_PASSED_A_DRAIN,
        .core_is_full = at[AT_MORE_FLAGS] & MORE_CORE_IS_FULL,
        .unmarked = at[AT_MORE_FLAGS] & MORE_UNMARKED,
        .idles = at[AT_MORE_FLAGS] & MORE_IDLES,
        .hops = (uint8_t)sub_floor(
            OAM_TTL, data[headers.l3 + (headers.ip_version == 4 ? IPV4_TTL : IPV6_HOP_LIMIT)]),
    };
    if (!oam->echo && oam->kind == OAM_RESERVATION && bytes >= SHORT_RESERVATION_BYTES)
        read_reservation(at, bytes < RESERVATION_BYTES, oam);
    else if (bytes < body_bytes(oam))
        return false;
    if (!oam->echo) /* only markers are RoCE frames, which routers hash as the QP's data */
        return (oam->kind == OAM_MARKER) == headers.roce;
    oam->leaf = load_be64(at + AT_LEAF);
    oam->received_at = load_be64(at + AT_RECEIVED);
    oam->port_bytes = load_be32(at + AT_PORT_BYTES);
    oam->port_oam_msgs = load_be32(at + AT_PORT_OAM_MSGS);
    oam->port_mbps = load_be32(at + AT_PORT_MBPS);
    if (oam->has_loads) {
        oam->reserved_mbps = load_be32(at + AT_RESERVED_MBPS);
        oam->limit_mbps = load_be32(at + AT_LIMIT_MBPS);
        oam->idle_mbps = load_be32(at + AT_IDLE_MBPS);
        oam->steps = at[AT_ECHO_STEPS];
        oam->path_hops = at[AT_PATH_HOPS];
    }
    return true;
}

static void write_body(uint8_t *at, const struct oam_msg *oam)
{
    store_be32(at, MAGIC);
    at[AT_KIND] = oam->kind;
    at[AT_FLAGS] = (uint8_t)(oam->echo * FLAG_ECHO | oam->pausing * FLAG_PAUSING |
                             oam->congested * FLAG_CONGESTED | oam->retrace * FLAG_RETRACE |
                             oam->drained * FLAG_DRAINED | oam->preempts * FLAG_PREEMPTS);
    at[AT_WORKER] = oam->worker;
    at[AT_MORE_FLAGS] =
        (uint8_t)(oam->for_core * MORE_FOR_CORE | oam->plans_core * MORE_PLANS_CORE |
                  oam->announced * MORE_ANNOUNCED | oam->has_loads * MORE_HAS_LOADS |
                  oam->passed_a_drain * MORE_PASSED_A_DRAIN |
                  oam->core_is_full * MORE_CORE_IS_FULL | oam->idles * MORE_IDLES |
                  oam->unmarked * MORE_UNMARKED);
    store_be64(at + AT_ORIGIN, oam->origin);
    store_be32(at + AT_SUBJECT, oam->subject);
    store_be32(at + AT_NUMBER, oam->number);
    store_be64(at + AT_SENT, oam->sent_at);
    if (!oam->echo && oam->kind == OAM_RESERVATION) {
        store_be32(at + AT_MBPS, oam->mbps);
        store_be32(at + AT_QP, oam->qp);
        store_be32(at + AT_WANTED_MBPS, oam->wanted_mbps);
        store_be16(at + AT_CEILING, oam->ceiling);
        at[AT_STEPS] = oam->steps;
        at[AT_DSCP] = oam->dscp;
    }
    if (!oam->echo)
        return;
    store_be64(at + AT_LEAF, oam->leaf);
    store_be32(at + AT_PORT_MBPS, oam->port_mbps);
    if (oam->has_loads) {
        store_be32(at + AT_RESERVED_MBPS, oam->reserved_mbps);
        store_be32(at + AT_LIMIT_MBPS, oam->limit_mbps);
        store_be32(at + AT_IDLE_MBPS, oam->idle_mbps);
        at[AT_ECHO_STEPS] = oam->steps;
        at[AT_PATH_HOPS] = oam->path_hops;
        return;
    }
    store_be64(at + AT_RECEIVED, oam->received_at);
    store_be32(at + AT_PORT_BYTES, oam->port_bytes);
    store_be32(at + AT_PORT_OAM_MSGS, oam->port_oam_msgs);
}

/*
 * Writes the EtherType and IP header into a zeroed frame. Returns where UDP starts. The frame is
 * ECN-capable, as RoCE data is, since a router's WRED would otherwise drop it where it marks data.
 */
static uint8_t *write_ip(uint8_t *data, const struct flow_hdr *flow_hdr, unsigned udp_bytes,
                         uint8_t ttl)
{
    uint8_t *ip = data + ETH_BYTES;
    uint32_t traffic_class = (uint32_t)flow_hdr->dscp << DSCP_SHIFT | ECN_ECT0;

    if (flow_hdr->source.version == 6) {
        store_be16(data + ETH_TYPE, TYPE_IPV6);
        store_be32(ip, 6U << 28 | traffic_class << 20 | flow_hdr->flow_label);
        store_be16(ip + IPV6_LENGTH, (uint16_t)udp_bytes);
        ip[IPV6_NEXT_HEADER] = PROTOCOL_UDP;
        ip[IPV6_HOP_LIMIT] = ttl;
        memcpy(ip + IPV6_SOURCE, flow_hdr->source.bytes, sizeof(flow_hdr->source.bytes));
        memcpy(ip + IPV6_DESTINATION, flow_hdr->destination.bytes, sizeof(flow_hdr->source.bytes));
        return ip + IPV6_BYTES;
    }
    store_be16(data + ETH_TYPE, TYPE_IPV4);
    ip[0] = 0x45;
    ip[IPV4_TOS] = (uint8_t)traffic_class;
    store_be16(ip + IPV4_LENGTH, (uint16_t)(IPV4_BYTES + udp_bytes));
    store_be16(ip + IPV4_FRAGMENT, DONT_FRAGMENT);
    ip[IPV4_TTL] = ttl;
    ip[IPV4_PROTOCOL] = PROTOCOL_UDP;
    memcpy(ip + IPV4_SOURCE, flow_hdr->source.bytes, 4);
    memcpy(ip + IPV4_DESTINATION, flow_hdr->destination.bytes, 4);
    ipv4_set_checksum(ip);
    return ip + IPV4_BYTES;
}

/* A marker's ICRC stays zero, so a NIC that did get one would discard it. */
static struct rte_mbuf *make_frame(const struct sw_io *io, const struct hop *hop,
                                   const struct flow_hdr *flow_hdr, const struct oam_msg *oam)
{
    bool marker = oam->kind == OAM_MARKER && !oam->echo;
    unsigned udp_bytes = UDP_BYTES + body_bytes(oam) + (marker ? BTH_BYTES + ICRC_BYTES : 0U);
    unsigned length = ETH_BYTES + ip_header_bytes(flow_hdr->source.version) + udp_bytes;
    struct rte_mbuf *frame = io->allocate(io->context, length);

    if (!frame)
        return NULL;

    uint8_t *data = memset(frame_data(frame), 0, length);
    uint8_t *udp = write_ip(data, flow_hdr, udp_bytes, (uint8_t)(OAM_TTL - oam->hops));
    uint8_t *body = udp + UDP_BYTES;
    memcpy(data, hop->macs, sizeof(hop->macs));
    store_be16(udp, flow_hdr->source_port);
    store_be16(udp + UDP_DESTINATION, marker ? ROCE_UDP_PORT : OAM_UDP_PORT);
    store_be16(udp + UDP_LENGTH, (uint16_t)udp_bytes);
    if (marker) {
        store_be32(body, (uint32_t)OPCODE_MARKER << 24 | DEFAULT_PARTITION);
        store_be32(body + BTH_QP_WORD, flow_hdr->qp);
        body += BTH_BYTES;
    }
    write_body(body, oam);
    return frame;
}

bool oam_send(struct worker *worker, const struct hop *hop, const struct flow_hdr *flow_hdr,
              const struct oam_msg *oam)
{
    struct occupancy *held = worker->rxqs[worker->oam_port]->groups[OAM_GROUP].held;
    const unsigned port = hop_known_port(worker->tables, hop);

    if (port == NO_PORT || !hop_is_up(worker->tables, hop) ||
        held[DESCRIPTORS].reserved >= OAM_RESERVE_FRAMES ||
        !handoff_has_spare(worker, worker->sw->owners[port]))
        return false;

    struct rte_mbuf *frame = make_frame(&worker->sw->options.io, hop, flow_hdr, oam);
    if (!frame)
        return false;
    frame_set_qp(frame, NULL);
    *meta_of(frame) = (struct frame_meta){
        .egress = (uint8_t)port,
        .lossless = true, /* so that only the OAM reserve limits it */
        .reader = (uint8_t)worker->index,
        .ingress = (uint8_t)worker->oam_port,
        .group = OAM_GROUP,
        .priority = flow_hdr->priority,
        .l3 = ETH_BYTES,
    };
    if (hop->vlan && vlan_set_egress(frame, vlan_egress_of(worker->tables->config, port,
                                                           hop->vlan)) != DROP_NONE) {
        worker->sw->options.io.free(worker->sw->options.io.context, frame);
        return false;
    }
    meta_of(frame)->cells = cells_of(worker->tables->profile, frame->pkt_len);
    STAT_ADD(held[CELLS].reserved, meta_of(frame)->cells);
    STAT_ADD(held[DESCRIPTORS].reserved, 1);
    STAT_ADD(worker->counters.oam_sent, 1);
    STAT_ADD(worker->counters.oam_bytes, frame->pkt_len);
    enqueue_frames(worker, &frame, 1);
    worker->progress++;
    return true;
}

bool oam_send_urgent(struct worker *worker, const struct hop *hop, struct flow_hdr flow_hdr,
                     const struct oam_msg *oam)
{
    flow_hdr_set_high_priority(worker, hop_port(worker->tables, hop), &flow_hdr);
    return oam_send(worker, hop, &flow_hdr, oam);
}
