/*
 * Instruments, which an operator attaches to a running switch: captures, a tracer, a flight
 * recorder and faults. Control creates one and publishes it by RCU with the tables. It is
 * reference-counted, and only control touches the count. With none attached, the fast path only
 * tests worker->instrumented.
 */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/frame.h"
#include "lib/error.h"
#include "lib/tick.h"

#define MAX_CAPTURE_TAPS 4
#define MAX_FAULTS 16

struct sw;
struct worker;

enum instrument_kind {
    INSTRUMENT_CAPTURE_TAP,
    INSTRUMENT_TRACER,
    INSTRUMENT_FLIGHT_RECORDER,
    INSTRUMENT_FAULT,
    INSTRUMENT_KINDS,
};

/* The first member of each kind's struct. Only control uses it. */
struct instrument {
    enum instrument_kind kind;
    unsigned users;
    void (*destroy)(struct instrument *instrument);
};

/* The attached instruments of each kind, in the order in which they were attached. */
struct instruments {
    uint8_t counts[INSTRUMENT_KINDS];
    struct instrument *each[INSTRUMENT_KINDS][MAX_FAULTS];
};

static inline bool instruments_any(const struct instruments *instruments)
{
    return memcmp(instruments->counts, (uint8_t[INSTRUMENT_KINDS]){0}, INSTRUMENT_KINDS) != 0;
}

/* For control. Attaching fails with -EBUSY if the limit for that kind is reached. */
int sw_attach(struct sw *sw, struct instrument *instrument, struct error *error);
int sw_detach(struct sw *sw, struct instrument *instrument, struct error *error);

/* Drops a reference, and destroys the instrument with the last. Accepts null. */
void instrument_release(struct instrument *instrument);

/* For tables.c: takes, or drops, a reference to every instrument in the set. */
void instruments_hold(const struct instruments *instruments);
void instruments_release(const struct instruments *instruments);
int instruments_add(struct instruments *instruments, struct instrument *instrument,
                    struct error *error);
void instruments_remove(struct instruments *instruments, const struct instrument *instrument);
bool instruments_have(const struct instruments *instruments, const struct instrument *instrument);

/* For a worker that is `instrumented`. */

/* Sends frames as the driver's `transmit` does. */
unsigned instruments_transmit(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                              unsigned count);

/* Call before freeing a frame, with its drop reason, or with DROP_NONE if it was consumed. */
void instruments_frame_end(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                           enum drop_reason reason);

/* Passes a received burst to the instruments. Returns a bit for each frame that is now traced. */
uint32_t instruments_receive(struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                             unsigned count);
