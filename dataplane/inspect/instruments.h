/*
 * What an operator may attach to a running switch for a while: sniffers, a tracer, a black box and
 * faults. Control makes one and publishes it with the tables; it is freed with its last holder.
 * While there is none, a worker's whole cost is a test of `instrumented` for each burst.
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

/* Each kind's struct begins with this. Control's own. */
struct instrument {
    enum instrument_kind kind;
    unsigned users;
    void (*destroy)(struct instrument *instrument);
};

/* Of each kind, in the order of their attaching. */
struct instruments {
    uint8_t counts[INSTRUMENT_KINDS];
    struct instrument *each[INSTRUMENT_KINDS][MAX_FAULTS];
};

static inline bool instruments_any(const struct instruments *instruments)
{
    return memcmp(instruments->counts, (uint8_t[INSTRUMENT_KINDS]){0}, INSTRUMENT_KINDS) != 0;
}

/* For control. Attaching fails with -EBUSY if the switch has all that it takes of that kind. */
int sw_attach(struct sw *sw, struct instrument *instrument, struct error *error);
int sw_detach(struct sw *sw, struct instrument *instrument, struct error *error);

/* Gives up the hold that its maker has. Takes null. */
void instrument_release(struct instrument *instrument);

/* For the tables, as one takes or gives up its hold on all of them. */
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

/* Before a frame is freed: for a reason, or with DROP_NONE because it ends here. */
void instruments_frame_end(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                           enum drop_reason reason);

/* Shows the instruments a burst as it came. Returns a bit for each frame that is now traced. */
uint32_t instruments_receive(struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                             unsigned count);
