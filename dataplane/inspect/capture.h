/*
 * Copies of chosen frames, on a ring from each worker to control. A full ring costs the copy, which
 * is counted, and never the frame.
 */
#pragma once

#include "dataplane/cpu/msg_ring.h"
#include "dataplane/inspect/filter.h"
#include "dataplane/inspect/instruments.h"

/* A letter's kind is one of these, or the reason for which its frame was dropped. */
#define CAPTURED_IN DROP_REASONS
#define CAPTURED_OUT (DROP_REASONS + 1)
_Static_assert(CAPTURED_OUT < 64, "a kind must have a bit");

struct capture_tap_spec {
    struct frame_filter filter;
    uint64_t kinds; /* a bit for each */
    uint32_t snap_bytes;
    uint64_t buffer_bytes; /* shared out among the workers */
};

struct capture_tap {
    struct instrument instrument;
    struct capture_tap_spec spec;
    unsigned worker_count;
    uint32_t ring_bytes;
    struct capture_tap_ring {
        struct msg_cursors cursors;
        _Alignas(CACHE_LINE) uint8_t *room;
        uint64_t missed;
    } rings[];
};

struct captured_frame {
    tick_t at;
    unsigned port, kind;
    uint32_t length, kept_length;
    const uint8_t *bytes; /* valid until capture_tap_consume */
    struct capture_tap_ring *ring;
};

/* For control. It takes over the filter's program, whatever the result. Null if memory ran out. */
struct capture_tap *capture_tap_new(const struct sw *sw, const struct capture_tap_spec *spec);

/* The oldest copy that waits; false if there is none. */
bool capture_tap_peek(struct capture_tap *capture_tap, struct captured_frame *copy);
void capture_tap_consume(const struct capture_tap *capture_tap, const struct captured_frame *copy);
uint64_t capture_tap_missed(const struct capture_tap *capture_tap);

/* For workers. */

/* For each sniffer, its ring's cursor and its misses after each frame. */
struct capture_drafts {
    uint32_t ends[MAX_CAPTURE_TAPS][BURST];
    uint8_t missed[MAX_CAPTURE_TAPS][BURST];
};

void capture_received(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                      unsigned count);
void capture_dropped(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                     enum drop_reason reason);
void capture_sending(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                     unsigned count, struct capture_drafts *drafts);
void capture_sent(const struct worker *worker, const struct capture_drafts *drafts, unsigned count);
