/* The receiving half of a reliable connection: sequence, ACKs and NAKs, and notifications. */
#include <stdlib.h>

#include "lib/host/internal.h"

#define HALF_OF_PSNS 0x800000

/* Sets of opcodes, a bit for each. */
#define WITH_RETH (1U << OPCODE_WRITE_FIRST | 1U << OPCODE_WRITE_ONLY)
#define ENDS_MESSAGE                                                                               \
    (1U << OPCODE_SEND_LAST | 1U << OPCODE_SEND_ONLY | 1U << OPCODE_WRITE_LAST |                   \
     1U << OPCODE_WRITE_ONLY)
#define SERVED                                                                                     \
    (WITH_RETH | ENDS_MESSAGE | 1U << OPCODE_SEND_FIRST | 1U << OPCODE_SEND_MIDDLE |               \
     1U << OPCODE_WRITE_MIDDLE)

static bool is_among(uint8_t opcode, uint32_t set)
{
    return opcode < 32 && set >> opcode & 1;
}

static bool psn_before(uint32_t a, uint32_t b)
{
    return (a - b) & HALF_OF_PSNS;
}

static void queue_ack(struct host_qp *qp)
{
    if (qp->responder.ack_pending)
        return;
    qp->responder.ack_pending = true;
    TAILQ_INSERT_TAIL(&qp->host->txqs[qp->ack_priority].acks, qp, responder.ack_link);
    qp->host->txqs_with_acks |= (uint8_t)(1U << qp->ack_priority);
}

static void dequeue_ack(struct host_qp *qp)
{
    struct host_qp_list *acks = &qp->host->txqs[qp->ack_priority].acks;

    TAILQ_REMOVE(acks, qp, responder.ack_link);
    if (TAILQ_EMPTY(acks))
        qp->host->txqs_with_acks &= (uint8_t)~(1U << qp->ack_priority);
    qp->responder.ack_pending = false;
    qp->responder.ack_is_nak = false;
    qp->responder.ack_has_becn = false;
}

static void dequeue_cnp(struct host_qp *qp)
{
    TAILQ_REMOVE(&qp->host->cnps, qp, responder.cnp_link);
    qp->responder.cnp_pending = false;
}

void responder_release(struct host_qp *qp)
{
    if (qp->responder.ack_pending)
        dequeue_ack(qp);
    if (qp->responder.cnp_pending)
        dequeue_cnp(qp);
    free(qp->responder.early);
}

static void report_mark(struct host_qp *qp, tick_t now)
{
    const struct nic_settings *nic = &qp->host->spec.nic;
    struct responder *responder = &qp->responder;

    if (now < responder->may_notify_at)
        return;
    responder->may_notify_at = now + nic->cnp_interval;
    if (nic->notify == NIC_NOTIFY_ACK) {
        responder->ack_has_becn = true;
        queue_ack(qp);
    } else if (nic->notify == NIC_NOTIFY_CNP && !responder->cnp_pending) {
        responder->cnp_pending = true;
        TAILQ_INSERT_TAIL(&qp->host->cnps, qp, responder.cnp_link);
    }
}

/* Counts a frame that a later one overtook, and notices the start of a new pass. */
static void track_order(struct host_qp *qp, uint8_t pass, uint32_t psn)
{
    struct responder *responder = &qp->responder;
    unsigned passes_ahead = (pass - responder->latest_pass) & PASS_MASK;

    if (UNLIKELY(passes_ahead ? passes_ahead > PASS_MASK / 2
                              : psn_before(psn, responder->latest_psn))) {
        QP_COUNT(qp, reordered, 1);
        return;
    }
    if (UNLIKELY(passes_ahead) && qp->host->spec.nic.repeat_nak)
        responder->gap_reported = false;
    responder->latest_pass = pass;
    responder->latest_psn = psn;
}

/* A gap is taken for a loss once the frame beyond it has waited for `nak_delay`. */
static void report_old_gap(struct host_qp *qp, tick_t now)
{
    struct responder *responder = &qp->responder;
    const struct reorder_window *early = responder->early;
    tick_t delay = qp->host->spec.nic.nak_delay;

    if (!early || !early->count || now < responder->may_nak_at ||
        now < reorder_at(early, early->missing)->came_at + delay)
        return;
    responder->may_nak_at = now + delay;
    responder->ack_is_nak = true;
    queue_ack(qp);
}

static NOINLINE void take_unexpected(struct host_qp *qp, uint32_t psn, struct early_frame frame)
{
    struct responder *responder = &qp->responder;
    uint32_t distance = (psn - responder->expected_psn) & BTH_24_BITS;

    if (psn_before(psn, responder->expected_psn) || reorder_has(responder->early, distance)) {
        QP_COUNT(qp, duplicates, 1);
        if (frame.ack_request)
            queue_ack(qp);
        return;
    }
    if (qp->host->spec.nic.any_order) {
        if (!reorder_add(&responder->early, distance, frame))
            QP_COUNT(qp, out_of_sequence, 1);
        report_old_gap(qp, frame.came_at);
        return;
    }
    QP_COUNT(qp, out_of_sequence, 1);
    if (!responder->gap_reported) {
        responder->gap_reported = true;
        responder->ack_is_nak = true;
        queue_ack(qp);
    }
}

/* The callback may close the QP, so nothing follows it. */
static void deliver(struct host_qp *qp, uint8_t opcode, uint32_t payload_bytes, tick_t now)
{
    struct responder *responder = &qp->responder;
    uint64_t message_bytes = responder->message_bytes + payload_bytes;

    QP_COUNT(qp, delivered_bytes, payload_bytes);
    responder->expected_psn = (responder->expected_psn + 1) & BTH_24_BITS;
    responder->gap_reported = false;
    responder->message_bytes = message_bytes;
    if (!is_among(opcode, ENDS_MESSAGE))
        return;
    responder->message_bytes = 0;
    responder->messages++;
    if (qp->host->spec.callbacks.received)
        qp->host->spec.callbacks.received(qp, message_bytes, now);
}

/* Delivers a frame that ends a gap or shortens it, and those that have waited for it. */
static NOINLINE void deliver_with_early(struct host_qp *qp, struct early_frame frame)
{
    struct host *host = qp->host;
    const uint32_t number = qp->number;
    const tick_t now = frame.came_at;

    qp->responder.ack_is_nak = false;
    for (;;) {
        reorder_advance(qp->responder.early);
        if (frame.ack_request)
            queue_ack(qp);
        deliver(qp, frame.opcode, frame.payload_bytes, now);
        if (!host_find_qp(host, number))
            return;
        if (!reorder_has(qp->responder.early, 0))
            break;
        frame = *reorder_at(qp->responder.early, 0);
        qp->responder.may_nak_at = 0;
    }
    report_old_gap(qp, now);
}

void responder_receive(struct host_qp *qp, const uint8_t *frame, const struct headers *headers,
                       tick_t now)
{
    const uint8_t *bth = frame + headers->l4 + UDP_BYTES;
    uint8_t opcode = bth[BTH_OPCODE];
    uint32_t psn = load_be32(bth + BTH_PSN_WORD) & BTH_24_BITS;
    bool ack_request = bth[BTH_PSN_WORD] & BTH_ACK_REQUEST;
    uint32_t udp_bytes = load_be16(frame + headers->l4 + UDP_LENGTH);
    uint32_t overhead = UDP_BYTES + BTH_BYTES + (is_among(opcode, WITH_RETH) ? RETH_BYTES : 0) +
                        roce_pad_bytes(bth) + ICRC_BYTES;

    if (UNLIKELY(!is_among(opcode, SERVED))) {
        qp->host->counters.ignored++;
        return;
    }
    if (UNLIKELY(udp_bytes < overhead)) {
        qp->host->counters.malformed++;
        return;
    }
    QP_COUNT(qp, data_received, 1);
    track_order(qp, roce_pass(frame, headers), psn);
    if ((headers->traffic_class & ECN_MASK) == ECN_CE)
        report_mark(qp, now);
    if (UNLIKELY(psn != qp->responder.expected_psn || qp->responder.early)) {
        const struct early_frame taken = {now, (uint16_t)(udp_bytes - overhead), opcode,
                                          .ack_request = ack_request};

        if (psn == qp->responder.expected_psn)
            deliver_with_early(qp, taken);
        else
            take_unexpected(qp, psn, taken);
        return;
    }
    if (ack_request)
        queue_ack(qp);
    deliver(qp, opcode, udp_bytes - overhead, now);
}

uint32_t responder_transmit_ack(struct host_qp *qp, uint8_t *frame)
{
    const struct responder *responder = &qp->responder;
    bool nak = responder->ack_is_nak;
    uint32_t aeth = UNLIKELY(nak) && responder->early
                        ? AETH_NAK_SELECTIVE << 24 | responder->early->missing
                        : (nak ? AETH_NAK_SEQUENCE : AETH_ACK_NO_CREDITS) << 24 |
                              (responder->messages & BTH_24_BITS);
    struct roce_fields fields = {
        .psn = responder->expected_psn - !nak,
        .body_bytes = AETH_BYTES,
        .opcode = OPCODE_RC_ACK,
        .traffic_class = qp->ack_traffic_class,
        .priority = qp->ack_priority,
        .becn = responder->ack_has_becn,
    };
    uint32_t length = roce_write_headers(&qp->template, &fields, frame);

    store_be32(frame + roce_body_offset(&qp->template), aeth);
    if (!qp->host->spec.headers_only)
        roce_finish(&qp->template, frame, length, AETH_BYTES);
    if (UNLIKELY(nak))
        QP_COUNT(qp, naks_sent, 1);
    else
        QP_COUNT(qp, acks_sent, 1);
    if (fields.becn)
        QP_COUNT(qp, cnps_sent, 1);
    dequeue_ack(qp);
    return length;
}

uint32_t responder_transmit_cnp(struct host_qp *qp, uint8_t *frame)
{
    struct host *host = qp->host;
    uint32_t length = roce_write_cnp(&qp->template, (uint8_t)host->spec.nic.cnp_dscp,
                                     host->cnp_priority, host->cnp_identification++, frame);

    if (!host->spec.headers_only)
        roce_finish(&qp->template, frame, length, CNP_RESERVED_BYTES);
    QP_COUNT(qp, cnps_sent, 1);
    dequeue_cnp(qp);
    return length;
}
