/*
 * Packet capture. Each worker copies matching frames to its own ring, which control reads. When a
 * ring is full the copy is lost and counted; the frame is still forwarded.
 */
#pragma once

#include "dataplane/cpu/msg_ring.h"
#include "dataplane/inspect/filter.h"
#include "dataplane/inspect/instruments.h"

/* A message's `kind` is one of these, or the frame's drop reason. */
#define CAPTURED_IN DROP_REASONS
#define CAPTURED_OUT (DROP_REASONS + 1)
_Static_assert(CAPTURED_OUT < 64, "a kind must have a bit");

struct capture_tap_spec {
    struct frame_filter filter;
    uint64_t kinds; /* a bit for each `kind` to capture */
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
        _Alignas(CACHE_LINE) uint8_t *storage;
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

/* For control. Takes ownership of the filter's program, even on failure. Null if memory ran out. */
struct capture_tap *capture_tap_new(const struct sw *sw, const struct capture_tap_spec *spec);

/* Gets the oldest unread copy of any worker. False if there is none. */
bool capture_tap_peek(struct capture_tap *capture_tap, struct captured_frame *copy);
void capture_tap_consume(const struct capture_tap *capture_tap, const struct captured_frame *copy);
uint64_t capture_tap_missed(const struct capture_tap *capture_tap);

/* For workers. */

/* Copies staged before a transmit: each tap's ring cursor and missed count after each frame. */
struct capture_staged {
    uint32_t ends[MAX_CAPTURE_TAPS][BURST];
    uint8_t missed[MAX_CAPTURE_TAPS][BURST];
};

void capture_received(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                      unsigned count);
void capture_dropped(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                     enum drop_reason reason);
void capture_sending(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                     unsigned count, struct capture_staged *staged);
void capture_sent(const struct worker *worker, const struct capture_staged *staged, unsigned count);
