/* Which priorities of a host PFC has paused, and for how long. Part of the host, on its thread. */
#pragma once

#include "lib/host/counters.h"
#include "lib/net/pfc.h"

/* PFC frames that can wait out a delay. One more makes the oldest take effect early. */
#define HOST_PFC_DELAYED_FRAMES 1024

struct host_pfc_delayed {
    tick_t at;
    struct pfc_message message;
};

struct host_pfc {
    tick_t change_at; /* when host_pfc_advance next has work */
    uint8_t paused;   /* a bit for each priority */
    pace_t wire_pace;
    tick_t delay;
    tick_t opened_at[PRIORITIES]; /* when the end of the last pause was noticed */
    tick_t since[PRIORITIES];
    tick_t until[PRIORITIES];
    tick_t total[PRIORITIES]; /* of the pauses that have ended */
    struct host_pfc_delayed *delayed;
    unsigned delayed_head;
    unsigned delayed_count;
};

int host_pfc_init(struct host_pfc *pfc, uint64_t wire_bps, tick_t delay, struct error *error);
void host_pfc_release(struct host_pfc *pfc);
void host_pfc_receive(struct host_pfc *pfc, const struct pfc_message *message, tick_t now);
void host_pfc_advance(struct host_pfc *pfc, tick_t now);

static inline tick_t host_pfc_paused_ticks(const struct host_pfc *pfc, unsigned priority,
                                           tick_t now)
{
    if (!(pfc->paused >> priority & 1))
        return pfc->total[priority];
    return pfc->total[priority] + min_u64(now, pfc->until[priority]) - pfc->since[priority];
}
