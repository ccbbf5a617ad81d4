/* The sending half of a reliable connection: messages into frames, and retransmission. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "lib/host/internal.h"

#define GO_BACK UINT32_MAX
#define RETH_KEY 8
#define RETH_LENGTH 12
#define REMOTE_ADDRESS 0x10000000 /* no memory is modelled: every WRITE goes to one place */

/* By verb, then by whether the frame is its message's first, then its last. */
static const uint8_t opcodes[2][2][2] = {
    [HOST_WRITE] = {{OPCODE_WRITE_MIDDLE, OPCODE_WRITE_LAST},
                    {OPCODE_WRITE_FIRST, OPCODE_WRITE_ONLY}},
    [HOST_SEND] = {{OPCODE_SEND_MIDDLE, OPCODE_SEND_LAST}, {OPCODE_SEND_FIRST, OPCODE_SEND_ONLY}},
};

/* The first position that may not be sent yet. */
static uint64_t send_limit(const struct host_qp *qp)
{
    return min_u64(qp->requester.end, qp->requester.acked + qp->host->spec.nic.window_frames);
}

static bool has_repeats(const struct requester *requester)
{
    return requester->repeat_next < requester->repeat_end;
}

/* Adds the QP to the arbiter if it has something to send, and removes it if not. */
static void update_arbiter(struct host_qp *qp, tick_t now)
{
    struct requester *requester = &qp->requester;

    if (requester->next >= send_limit(qp) && !has_repeats(requester)) {
        arbiter_remove(qp);
    } else if (requester->heap_index == NOT_IN_HEAP) {
        requester->ready_at = max_u64(requester->ready_at, now);
        arbiter_add(qp);
    }
}

static int check_post(const struct host_qp *qp, const struct host_message *message,
                      struct error *error)
{
    if (!qp->connected || qp->requester.stopped)
        return error_set(error, EPIPE, "QP %u is not connected, has stopped or has failed",
                         qp->number);
    if (message->bytes > HOST_MAX_MESSAGE_BYTES)
        return error_set(error, EMSGSIZE, "a message holds at most 2GiB");
    if (message->repeats > HOST_MAX_REPEATS || qp->requester.end > UINT64_MAX / 4)
        return error_set(error, E2BIG, "too many messages are posted on QP %u", qp->number);
    return 0;
}

int host_qp_post(struct host_qp *qp, const struct host_message *message, tick_t now,
                 struct error *error)
{
    struct requester *requester = &qp->requester;
    int result = check_post(qp, message, error);

    if (result)
        return result;

    struct work_request *request = malloc(sizeof(*request));
    if (!request)
        return error_no_memory(error);

    uint64_t frames = max_u64(div_round_up(message->bytes, qp->host->spec.nic.path_mtu), 1);
    *request = (struct work_request){
        .start = requester->end,
        .end = requester->end + frames * (message->repeats + 1),
        .cookie = message->cookie,
        .bytes = (uint32_t)message->bytes,
        .frames = (uint32_t)frames,
        .verb = message->verb,
    };
    STAILQ_INSERT_TAIL(&requester->requests, request, link);
    requester->end = request->end;
    if (!requester->current)
        requester->current = request;
    update_arbiter(qp, now);
    return 0;
}

/* A frame's place in what is posted. */
struct frame_place {
    const struct work_request *request;
    uint32_t index; /* in its message */
    uint64_t position;
};

static ALWAYS_INLINE uint32_t write_data(struct host_qp *qp, uint8_t *frame,
                                         struct frame_place place, bool needs_ack)
{
    const struct host_spec *spec = &qp->host->spec;
    struct requester *requester = &qp->requester;
    const struct work_request *request = place.request;
    uint32_t mtu = (uint32_t)spec->nic.path_mtu;
    bool first = place.index == 0;
    bool last = place.index + 1 == request->frames;
    uint32_t reth_bytes = first && request->verb == HOST_WRITE ? RETH_BYTES : 0;
    struct roce_fields fields = {
        .psn = (uint32_t)place.position,
        .body_bytes = reth_bytes + (last ? request->bytes - place.index * mtu : mtu),
        .pass = requester->pass,
        .opcode = opcodes[request->verb][first][last],
        .traffic_class = qp->traffic_class,
        .priority = qp->priority,
        .ack_request =
            last || needs_ack || place.position + 1 >= requester->asked + spec->nic.ack_interval,
    };
    uint32_t length = roce_write_headers(&qp->template, &fields, frame);

    if (reth_bytes) {
        uint8_t *reth = frame + roce_body_offset(&qp->template);

        store_be32(reth + 4, REMOTE_ADDRESS);
        store_be32(reth + RETH_KEY, qp->number);
        store_be32(reth + RETH_LENGTH, request->bytes);
    }
    if (!spec->headers_only)
        roce_finish(&qp->template, frame, length, reth_bytes);
    if (fields.ack_request)
        requester->asked = max_u64(requester->asked, place.position + 1);
    return length;
}

static void step_forward(struct requester *requester)
{
    const struct work_request *request = requester->current;

    requester->next++;
    requester->sent = max_u64(requester->sent, requester->next);
    if (++requester->frame_index < request->frames)
        return;
    requester->frame_index = 0;
    if (requester->next == request->end)
        requester->current = STAILQ_NEXT(request, link);
}

/* Null if the position is past all that is posted. */
static struct work_request *request_at(const struct requester *requester, uint64_t position)
{
    struct work_request *request = STAILQ_FIRST(&requester->requests);

    while (request && request->end <= position)
        request = STAILQ_NEXT(request, link);
    return request;
}

static uint32_t index_in(const struct work_request *request, uint64_t position)
{
    return request ? (uint32_t)((position - request->start) % request->frames) : 0;
}

static NOINLINE uint32_t write_repeat(struct host_qp *qp, uint8_t *frame)
{
    struct requester *requester = &qp->requester;
    uint64_t position = requester->repeat_next++;
    const struct work_request *request = request_at(requester, position);

    assert(request);
    QP_COUNT(qp, retransmitted, 1);
    requester->pass += position == requester->acked;
    return write_data(qp, frame,
                      (struct frame_place){request, index_in(request, position), position},
                      !has_repeats(requester));
}

uint32_t requester_transmit(struct host_qp *qp, uint8_t *frame, tick_t start, tick_t now)
{
    struct requester *requester = &qp->requester;
    bool at_limit = requester->next + 1 >= send_limit(qp);
    uint32_t length;

    QP_COUNT(qp, data_sent, 1);
    if (UNLIKELY(has_repeats(requester))) {
        length = write_repeat(qp, frame);
        at_limit = !has_repeats(requester) && requester->next >= send_limit(qp);
    } else {
        length = write_data(
            qp, frame,
            (struct frame_place){requester->current, requester->frame_index, requester->next},
            at_limit);
        if (UNLIKELY(requester->next < requester->sent))
            QP_COUNT(qp, retransmitted, 1);
        step_forward(requester);
    }
    /* Only a request for an ACK starts the timer: a slow QP may be long between two of them. */
    if (!requester->timing && requester->asked > requester->acked)
        ack_timer_restart(qp, now);
    requester->ready_at =
        start + dcqcn_send(&qp->dcqcn, &qp->host->spec.dcqcn, wire_bytes(length), now);
    if (at_limit)
        arbiter_remove(qp);
    else
        arbiter_postpone(qp);
    return length;
}

/* Makes the first unacknowledged frame the next to be sent. */
static void resume_from_acked(struct requester *requester)
{
    if (requester->next > requester->acked)
        requester->pass++;
    requester->next = requester->acked;
    requester->asked = requester->acked;
    requester->repeat_end = 0;
    requester->current = request_at(requester, requester->acked);
    requester->frame_index = index_in(requester->current, requester->acked);
}

void host_qp_stop(struct host_qp *qp)
{
    struct requester *requester = &qp->requester;

    arbiter_remove(qp);
    ack_timer_stop(qp);
    while (!STAILQ_EMPTY(&requester->requests)) {
        struct work_request *request = STAILQ_FIRST(&requester->requests);

        STAILQ_REMOVE_HEAD(&requester->requests, link);
        free(request);
    }
    requester->current = NULL;
    requester->stopped = true;
}

static void fail(struct host_qp *qp, tick_t now)
{
    host_qp_stop(qp);
    qp->requester.failed = true;
    if (qp->host->spec.callbacks.failed)
        qp->host->spec.callbacks.failed(qp, now);
}

void requester_time_out(struct host_qp *qp, tick_t now)
{
    QP_COUNT(qp, timeouts, 1);
    if (qp->requester.timeouts++ == qp->host->spec.nic.retries) {
        fail(qp, now);
        return;
    }
    ack_timer_stop(qp);
    resume_from_acked(&qp->requester);
    update_arbiter(qp, now);
}

/* Reports the messages that are now acknowledged. Any report may close the QP. */
static void complete(struct host_qp *qp, tick_t now)
{
    struct host *host = qp->host;
    uint32_t number = qp->number;

    do {
        struct work_request *request = STAILQ_FIRST(&qp->requester.requests);

        if (!request || request->start + request->frames > qp->requester.acked)
            return;

        uint64_t cookie = request->cookie;
        request->start += request->frames;
        if (request->start == request->end) {
            STAILQ_REMOVE_HEAD(&qp->requester.requests, link);
            free(request);
        }
        if (host->spec.callbacks.completed)
            host->spec.callbacks.completed(qp, cookie, now);
        qp = host_find_qp(host, number);
    } while (qp);
}

/* Takes all before `psn` as received, and sends `missing` frames from there again, or GO_BACK. */
static void acknowledge(struct host_qp *qp, uint32_t psn, uint32_t missing, tick_t now)
{
    struct requester *requester = &qp->requester;
    uint64_t progress = (psn - requester->acked) & BTH_24_BITS;

    if (progress > requester->sent - requester->acked || (!progress && !missing))
        return; /* overtaken by a later ACK, or a repeat */
    requester->acked += progress;
    if (progress)
        requester->timeouts = 0;
    if (UNLIKELY(missing == GO_BACK || requester->next < requester->acked)) {
        resume_from_acked(requester);
    } else if (UNLIKELY(missing)) {
        requester->repeat_next = requester->acked;
        requester->repeat_end = min_u64(requester->acked + missing, requester->next);
    } else if (UNLIKELY(has_repeats(requester))) {
        requester->repeat_next = max_u64(requester->repeat_next, requester->acked);
    }
    if (requester->asked > requester->acked)
        ack_timer_restart(qp, now);
    else
        ack_timer_stop(qp);
    update_arbiter(qp, now);
    complete(qp, now);
}

void requester_receive_notification(struct host_qp *qp, tick_t now)
{
    QP_COUNT(qp, cnps_received, 1);
    if (!qp->fixed_rate)
        dcqcn_notify(&qp->dcqcn, &qp->host->spec.dcqcn, now);
}

void requester_receive_ack(struct host_qp *qp, const uint8_t *bth, tick_t now)
{
    uint32_t psn = load_be32(bth + BTH_PSN_WORD);
    uint8_t syndrome = bth[BTH_BYTES];
    bool nak = syndrome & AETH_KIND_MASK;

    if (UNLIKELY(nak))
        QP_COUNT(qp, naks_received, 1);
    else
        QP_COUNT(qp, acks_received, 1);
    if (bth[BTH_QP_WORD] & BTH_BECN)
        requester_receive_notification(qp, now);
    if (UNLIKELY(qp->requester.stopped))
        return;
    /* An ACK names the last frame received, a NAK the first that was not. */
    if (LIKELY(!nak))
        acknowledge(qp, psn + 1, 0, now);
    else if (syndrome == AETH_NAK_SEQUENCE)
        acknowledge(qp, psn, GO_BACK, now);
    else if (syndrome == AETH_NAK_SELECTIVE)
        acknowledge(qp, psn, load_be32(bth + BTH_BYTES) & BTH_24_BITS, now);
    else if ((syndrome & AETH_KIND_MASK) == AETH_KIND_NAK)
        fail(qp, now);
    /* "Receiver not ready" is left to the timeout. */
}
