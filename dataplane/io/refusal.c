#include "dataplane/io/refusal.h"

/* Far longer than Linux takes to empty a veth's backlog, or control to see that a link is down. */
#define RETRY_TICKS (250 * TICKS_PER_MS)

/* So that a stream of unsendable frames holds up its port once, and not for each frame. */
#define REMEMBER_TICKS (10 * TICKS_PER_S)

bool refusals_give_up(struct refusals *refusals, uint32_t bytes, tick_t now)
{
    if (now >= refusals->unsendable_until || bytes < refusals->unsendable_bytes) {
        if (!refusals->bytes || now - refusals->last_at > RETRY_TICKS) {
            refusals->bytes = bytes;
            refusals->first_at = now;
        }
        if (bytes != refusals->bytes)
            return false;
        refusals->last_at = now;
        if (now - refusals->first_at < RETRY_TICKS)
            return false;
        refusals->bytes = 0;
        refusals->unsendable_bytes = bytes;
    }
    refusals->unsendable_until = now + REMEMBER_TICKS;
    return true;
}
