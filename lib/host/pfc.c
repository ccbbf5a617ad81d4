#include "lib/host/pfc.h"

#include <stdlib.h>

int host_pfc_init(struct host_pfc *pfc, uint64_t wire_bps, tick_t delay, struct error *error)
{
    *pfc =
        (struct host_pfc){.change_at = TICK_NEVER, .wire_pace = pace_of(wire_bps), .delay = delay};
    if (!delay)
        return 0;
    pfc->delayed = calloc(HOST_PFC_DELAYED_FRAMES, sizeof(*pfc->delayed));
    return pfc->delayed ? 0 : error_no_memory(error);
}

void host_pfc_release(struct host_pfc *pfc)
{
    free(pfc->delayed);
}

/* Ends the pauses that had run out by `at`. */
static void expire(struct host_pfc *pfc, tick_t at, tick_t now)
{
    FOR_EACH_BIT (priority, pfc->paused) {
        if (pfc->until[priority] > at)
            continue;
        pfc->total[priority] += pfc->until[priority] - pfc->since[priority];
        pfc->opened_at[priority] = now;
        pfc->paused &= (uint8_t)~(1U << priority);
    }
}

/* A new pause time replaces the running one, and zero quanta end the pause. */
static void apply(struct host_pfc *pfc, const struct pfc_message *message, tick_t at, tick_t now)
{
    expire(pfc, at, now);
    FOR_EACH_BIT (priority, message->enabled) {
        if (!(pfc->paused >> priority & 1)) {
            if (!message->quanta[priority])
                continue;
            pfc->paused |= (uint8_t)(1U << priority);
            pfc->since[priority] = at;
        }
        pfc->until[priority] = at + pfc_duration(pfc->wire_pace, message->quanta[priority]);
    }
}

static void apply_oldest(struct host_pfc *pfc, tick_t now)
{
    const struct host_pfc_delayed *oldest = &pfc->delayed[pfc->delayed_head];

    apply(pfc, &oldest->message, min_u64(oldest->at, now), now);
    pfc->delayed_head = (pfc->delayed_head + 1) % HOST_PFC_DELAYED_FRAMES;
    pfc->delayed_count--;
}

void host_pfc_advance(struct host_pfc *pfc, tick_t now)
{
    while (pfc->delayed_count && pfc->delayed[pfc->delayed_head].at <= now)
        apply_oldest(pfc, now);
    expire(pfc, now, now);
    pfc->change_at = pfc->delayed_count ? pfc->delayed[pfc->delayed_head].at : TICK_NEVER;
    FOR_EACH_BIT (priority, pfc->paused)
        pfc->change_at = min_u64(pfc->change_at, pfc->until[priority]);
}

void host_pfc_receive(struct host_pfc *pfc, const struct pfc_message *message, tick_t now)
{
    if (pfc->delay) {
        if (pfc->delayed_count == HOST_PFC_DELAYED_FRAMES)
            apply_oldest(pfc, now);
        pfc->delayed[(pfc->delayed_head + pfc->delayed_count++) % HOST_PFC_DELAYED_FRAMES] =
            (struct host_pfc_delayed){now + pfc->delay, *message};
    } else {
        apply(pfc, message, now, now);
    }
    host_pfc_advance(pfc, now);
}
