/*
 * One round of a worker that polls devices: it sends what is due, and then reads its receive rings.
 * The daemon runs rounds on the real clock, and the lab's polled switches on the virtual one.
 *
 * A peer's PFC frame waits in the receive ring behind its data. So a port that has gone unread
 * holds its own lossless frames until it has caught up:
 *
 *               a gap in polling, or reading stops          two rings' worth is read, or
 *                                                           nothing moves for a whole pause
 *     CURRENT -------------------------------------> BEHIND ---------------------------> OVERLOADED
 *        ^                                             |  ^          a lapse                |  |
 *        |              the ring is emptied            |  +---------------------------------+  |
 *        +---------------------------------------------+---------------------------------------+
 *
 * Only BEHIND holds. OVERLOADED keeps a port sending if its peer never pauses, and ends a deadlock
 * between two ports that each wait for the other to send.
 */
#pragma once

#include "dataplane/switch.h"

struct round_io {
    void *context;
    /* Reads up to BURST frames. */
    unsigned (*receive)(void *context, unsigned port, unsigned queue, struct rte_mbuf **frames);
    tick_t (*clock)(void *context);
};

enum rx_lag {
    RX_CURRENT,
    RX_BEHIND,
    RX_OVERLOADED,
};

struct round_input {
    uint8_t port;
    uint8_t queue;
    uint8_t lag;          /* enum rx_lag. PFC frames come to queue 0, so the others stay CURRENT */
    bool is_busy;         /* its last burst was full */
    uint32_t frames_left; /* to read while BEHIND */
    uint32_t buffered;    /* its frames in the buffer, while reading is stopped */
    tick_t buffered_since;
};

struct round {
    struct worker *worker;
    struct round_io io;
    tick_t polled_at;
    tick_t gap_limit; /* a longer time between two polls is a gap */
    tick_t due;       /* after a round that did nothing: when the next has work without a frame */
    uint32_t ports_generation; /* of the tables that `inputs` are from */
    unsigned count;
    struct round_input inputs[MAX_PORTS];
};

/* On the worker's thread. */
void round_init(struct round *round, struct worker *worker, const struct round_io *io, tick_t now);

/* Returns whether it did anything, in which case the next round should follow at once. */
bool round_run(struct round *round, tick_t now);

/* For a virtual clock that has left out idle rounds up to `now`, which would look like a gap. */
static inline void round_skip_idle(struct round *round, tick_t now)
{
    round->polled_at = now;
}
