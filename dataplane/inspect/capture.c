#include "dataplane/inspect/capture.h"

#include <stdlib.h>

#include "dataplane/pages.h"
#include "dataplane/state.h"

/* Precedes the frame's bytes in each message. */
struct capture_header {
    tick_t at;
    uint32_t length;
} __attribute__((packed));

static size_t storage_bytes(const struct capture_tap *capture_tap)
{
    return capture_tap->ring_bytes + msg_span(sizeof(struct capture_header) + MSG_MAX_BYTES);
}

static size_t capture_tap_bytes(unsigned workers)
{
    return sizeof(struct capture_tap) + workers * sizeof(struct capture_tap_ring);
}

static void destroy(struct instrument *instrument)
{
    struct capture_tap *capture_tap = (struct capture_tap *)instrument;

    for (unsigned worker = 0; worker < capture_tap->worker_count; worker++)
        pages_unmap(capture_tap->rings[worker].storage, storage_bytes(capture_tap));
    free(capture_tap->spec.filter.program);
    pages_unmap(capture_tap, capture_tap_bytes(capture_tap->worker_count));
}

struct capture_tap *capture_tap_new(const struct sw *sw, const struct capture_tap_spec *spec)
{
    struct capture_tap *capture_tap = pages_map(capture_tap_bytes(sw->worker_count), true);

    if (!capture_tap) {
        free(spec->filter.program);
        return NULL;
    }
    capture_tap->instrument = (struct instrument){INSTRUMENT_CAPTURE_TAP, 1, destroy};
    capture_tap->spec = *spec;
    capture_tap->worker_count = sw->worker_count;
    capture_tap->ring_bytes = 1U << (63 - __builtin_clzll(spec->buffer_bytes / sw->worker_count));
    for (unsigned worker = 0; worker < sw->worker_count; worker++) {
        capture_tap->rings[worker].storage =
            pages_map(storage_bytes(capture_tap), sw->options.resident);
        if (!capture_tap->rings[worker].storage) {
            destroy(&capture_tap->instrument);
            return NULL;
        }
    }
    return capture_tap;
}

bool capture_tap_peek(struct capture_tap *capture_tap, struct captured_frame *copy)
{
    copy->ring = NULL;
    for (struct capture_tap_ring *ring = capture_tap->rings;
         ring < capture_tap->rings + capture_tap->worker_count; ring++) {
        const struct msg *msg =
            msg_cursors_peek(&ring->cursors, ring->storage, capture_tap->ring_bytes);

        if (!msg)
            continue;

        const struct capture_header *header = (const struct capture_header *)msg->bytes;
        if (!copy->ring || header->at < copy->at)
            *copy = (struct captured_frame){header->at,
                                            msg->port,
                                            msg->kind,
                                            header->length,
                                            msg->length - sizeof(*header),
                                            msg->bytes + sizeof(*header),
                                            ring};
    }
    return copy->ring;
}

void capture_tap_consume(const struct capture_tap *capture_tap, const struct captured_frame *copy)
{
    struct capture_tap_ring *ring = copy->ring;

    msg_cursors_consume(&ring->cursors,
                        msg_cursors_peek(&ring->cursors, ring->storage, capture_tap->ring_bytes));
}

uint64_t capture_tap_missed(const struct capture_tap *capture_tap)
{
    uint64_t missed = 0;

    for (unsigned worker = 0; worker < capture_tap->worker_count; worker++)
        missed += READ_ONCE(capture_tap->rings[worker].missed);
    return missed;
}

static unsigned capture_tap_count(const struct worker *worker)
{
    return worker->tables->instruments.counts[INSTRUMENT_CAPTURE_TAP];
}

static struct capture_tap *nth_capture_tap(const struct worker *worker, unsigned n)
{
    return (struct capture_tap *)worker->tables->instruments.each[INSTRUMENT_CAPTURE_TAP][n];
}

/*
 * If the frame matches, writes a copy at cursor `*end` and advances that. False if the ring is
 * full.
 */
static bool stage_copy(const struct worker *worker, struct capture_tap *capture_tap, unsigned port,
                       unsigned kind, const struct rte_mbuf *frame, uint32_t *end)
{
    const struct capture_tap_spec *spec = &capture_tap->spec;
    struct capture_tap_ring *ring = &capture_tap->rings[worker->index];

    if (!(spec->kinds >> kind & 1) || !frame_filter_matches(&spec->filter, port, frame))
        return true;

    size_t kept = min_u64(frame->data_len, spec->snap_bytes);
    struct msg header = {.length = (uint16_t)(sizeof(struct capture_header) + kept),
                         .port = (uint16_t)port,
                         .kind = (uint16_t)kind};
    struct msg *msg =
        msg_cursors_reserve(&ring->cursors, ring->storage, capture_tap->ring_bytes, *end, &header);
    if (!msg)
        return false;
    *(struct capture_header *)msg->bytes = (struct capture_header){worker->now, frame->pkt_len};
    memcpy(msg->bytes + sizeof(struct capture_header), frame_data(frame), kept);
    *end += msg_span(msg->length);
    return true;
}

static void stage_copies(const struct worker *worker, unsigned port, unsigned kind,
                         struct rte_mbuf *const *frames, unsigned count,
                         struct capture_staged *staged)
{
    for (unsigned n = 0; n < capture_tap_count(worker); n++) {
        struct capture_tap *capture_tap = nth_capture_tap(worker, n);
        uint32_t end = capture_tap->rings[worker->index].cursors.written;
        uint8_t missed = 0;

        for (unsigned i = 0; i < count; i++) {
            missed += !stage_copy(worker, capture_tap, port, kind, frames[i], &end);
            staged->ends[n][i] = end;
            staged->missed[n][i] = missed;
        }
    }
}

void capture_sending(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                     unsigned count, struct capture_staged *staged)
{
    stage_copies(worker, port, CAPTURED_OUT, frames, count, staged);
}

void capture_sent(const struct worker *worker, const struct capture_staged *staged, unsigned count)
{
    for (unsigned n = 0; count && n < capture_tap_count(worker); n++) {
        struct capture_tap_ring *ring = &nth_capture_tap(worker, n)->rings[worker->index];

        msg_cursors_commit(&ring->cursors, staged->ends[n][count - 1]);
        STAT_ADD(ring->missed, staged->missed[n][count - 1]);
    }
}

static void copy_all(const struct worker *worker, unsigned port, unsigned kind,
                     struct rte_mbuf *const *frames, unsigned count)
{
    struct capture_staged staged = {0};

    stage_copies(worker, port, kind, frames, count, &staged);
    capture_sent(worker, &staged, count);
}

void capture_received(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                      unsigned count)
{
    copy_all(worker, port, CAPTURED_IN, frames, count);
}

void capture_dropped(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                     enum drop_reason reason)
{
    copy_all(worker, port, reason, &frame, 1);
}
