/*
 * A host that waits for its job's turn is paused for all but a small part of each short period. So
 * it loses no frame and gets no mark, and no pause comes near a watchdog's or an ACK's timeout.
 */
#include "dataplane/paths/paths.h"

#define PERIOD_LINGERS 4
#define LONGEST_PERIOD (2 * TICKS_PER_MS)

void forecast_pause_yielding(struct worker *worker)
{
    const struct forecast_table *table = worker->tables->forecast_table;

    worker->yield_at = TICK_NEVER;
    for (unsigned port = 0; port < worker->port_count; port++) {
        struct port *state = &worker->sw->ports[port];
        uint8_t wanted = table ? table->yielding[port] : 0;

        if (worker->sw->owners[port] != worker->index)
            continue;
        if (wanted) {
            const tick_t period =
                min_u64(PERIOD_LINGERS * reservation_linger(worker->tables, port), LONGEST_PERIOD);
            const tick_t open = period / YIELD_DIVISOR;
            const tick_t phase = (worker->now + port * open) % period; /* hosts send in turn */

            /* A worker that comes late must not miss the time for which the host may send. */
            if (state->yielding && state->yield_until <= worker->now) {
                state->yield_until = worker->now + open;
                wanted = 0;
            } else if (!state->yielding && state->yield_until > worker->now) {
                wanted = 0;
            } else if (!state->yielding) {
                state->yield_until = worker->now + period - phase;
            }
            worker->yield_at = min_u64(worker->yield_at, state->yield_until);
        }
        if (wanted != state->yielding)
            worker_wake(worker, port);
        state->yielding = wanted;
    }
}
