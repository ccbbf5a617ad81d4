/*
 * Tells a frame that a device refuses for now from one that it will never take, where the driver's
 * answer is the same for both. Linux says ENOBUFS for a full qdisc, and also for a frame over a
 * veth peer's MTU. The thread that transmits owns the state.
 */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"

/* Starts zeroed. A frame is known by its length, since a caller may offer it in another buffer. */
struct refusals {
    uint32_t bytes; /* of the frame that is being refused, or 0 */
    tick_t first_at, last_at;
    uint32_t unsendable_bytes; /* the shortest frame that was given up lately */
    tick_t unsendable_until;
};

/*
 * Call when a device refuses a frame although it has nothing else to send. True if the frame is to
 * be given up: it has been refused for a long time, or a frame no longer than it lately was.
 */
bool refusals_give_up(struct refusals *refusals, uint32_t bytes, tick_t now);

/* Call for each frame that the device takes. */
static inline void refusals_note_taken(struct refusals *refusals, uint32_t bytes)
{
    if (bytes == refusals->bytes)
        refusals->bytes = 0;
}
