/* Checks each frame that arrives, and hands it to the part of the host that it is for. */
#include "lib/host/internal.h"
#include "lib/net/icrc.h"

static void receive_mac_control(struct host *host, const uint8_t *frame, uint32_t readable,
                                tick_t now)
{
    struct pfc_message message;
    enum mac_control kind = pfc_decode(frame, readable, &message);

    if (kind != MAC_CONTROL_PFC) {
        host->counters.malformed += kind == MAC_CONTROL_TRUNCATED;
        host->counters.ignored += kind != MAC_CONTROL_TRUNCATED;
        return;
    }
    host->counters.pfc_frames++;
    FOR_EACH_BIT (priority, message.enabled) {
        host->counters.priorities[priority].pauses += message.quanta[priority] != 0;
        host->counters.priorities[priority].resumes += message.quanta[priority] == 0;
    }
    if (host->spec.nic.obey_pfc) {
        host_pfc_receive(&host->pfc, &message, now);
        ack_timers_update(host);
    }
}

static void receive_other(struct host *host, const uint8_t *frame, uint32_t readable,
                          const struct headers *headers)
{
    enum discovery_result result =
        discovery_receive(&host->discovery, &host->spec, frame, readable, headers);

    host->counters.discovery_received += result == DISCOVERY_TAKEN;
    host->counters.malformed += result == DISCOVERY_MALFORMED;
    host->counters.ignored += result == DISCOVERY_OTHER_PROTOCOL;
}

static bool is_for_host(const struct host *host, const uint8_t *frame,
                        const struct headers *headers)
{
    const struct host_spec *spec = &host->spec;
    const uint8_t *ip = frame + headers->l3;

    if (memcmp(frame + ETH_DESTINATION, spec->mac.bytes, sizeof(spec->mac.bytes)) != 0 ||
        headers->ip_version != spec->address.version)
        return false;
    if (headers->ip_version == 4)
        return !memcmp(ip + IPV4_DESTINATION, spec->address.bytes, 4);
    return !memcmp(ip + IPV6_DESTINATION, spec->address.bytes, sizeof(spec->address.bytes));
}

static bool is_from_peer(const struct host_qp *qp, const uint8_t *ip)
{
    const uint8_t *own = qp->template.bytes + qp->template.l3;

    if (qp->template.ip_version == 4)
        return !memcmp(ip + IPV4_SOURCE, own + IPV4_DESTINATION, 4);
    return !memcmp(ip + IPV6_SOURCE, own + IPV6_DESTINATION, IPV6_DESTINATION - IPV6_SOURCE);
}

static void receive_for_qp(struct host *host, const uint8_t *frame, const struct headers *headers,
                           tick_t now)
{
    const uint8_t *udp = frame + headers->l4;
    const uint8_t *bth = udp + UDP_BYTES;
    uint8_t opcode = bth[BTH_OPCODE];
    struct host_qp *qp = host_find_qp(host, load_be32(bth + BTH_QP_WORD) & BTH_24_BITS);

    if (UNLIKELY(!qp || !qp->connected || !is_from_peer(qp, frame + headers->l3))) {
        host->counters.unknown_qp++;
        /* A retransmission that outlives its QP was not lost. */
        host->counters.qps.data_received += opcode <= OPCODE_WRITE_ONLY;
        return;
    }
    if ((headers->traffic_class & ECN_MASK) == ECN_CE)
        QP_COUNT(qp, marks, 1);
    if (opcode == OPCODE_CNP)
        requester_receive_notification(qp, now);
    else if (opcode != OPCODE_RC_ACK)
        responder_receive(qp, frame, headers, now);
    else if (load_be16(udp + UDP_LENGTH) >= UDP_BYTES + BTH_BYTES + AETH_BYTES + ICRC_BYTES)
        requester_receive_ack(qp, bth, now);
    else
        host->counters.malformed++;
}

static void receive_roce(struct host *host, const uint8_t *frame, bool whole,
                         const struct headers *headers, tick_t now)
{
    if (UNLIKELY(!is_for_host(host, frame, headers)))
        host->counters.ignored++;
    else if (UNLIKELY(headers->ip_version == 4 &&
                      ipv4_header_sum(frame + headers->l3, headers->l4 - headers->l3) != 0xffff))
        host->counters.malformed++;
    else if (!host->spec.headers_only && host->spec.nic.check_icrc && whole &&
             !icrc_is_valid(frame, headers))
        host->counters.bad_icrcs++;
    else
        receive_for_qp(host, frame, headers, now);
}

void host_receive(struct host *host, const uint8_t *frame, uint32_t readable, uint32_t length,
                  tick_t now)
{
    struct headers headers;

    readable = (uint32_t)min_u64(readable, length);
    host->counters.rx_packets++;
    host->counters.rx_bytes += length;
    if (UNLIKELY(parse_headers(frame, readable, length, &headers) != PARSE_OK))
        host->counters.malformed++;
    else if (UNLIKELY(!headers.ip_version) && is_mac_control(frame))
        receive_mac_control(host, frame, readable, now);
    else if (UNLIKELY((headers.tag & VLAN_ID_MASK) != host->spec.vlan))
        host->counters.ignored++;
    else if (LIKELY(headers.roce))
        receive_roce(host, frame, readable == length, &headers, now);
    else
        receive_other(host, frame, readable, &headers);
}
