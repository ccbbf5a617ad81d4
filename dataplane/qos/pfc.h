/*
 * Priority flow control (IEEE 802.1Qbb): sending XOFF and XON, and obeying the peer's. The state is
 * in struct port, so these are for the port's owner unless their comment says otherwise.
 */
#pragma once

#include "dataplane/state.h"

/* How long to wait before offering a frame again to a device that refused it. */
#define DEVICE_RETRY (2 * TICKS_PER_US)

/* Returns the priorities for which any of the port's rxqs wants XOFF, or that are forced to it. */
uint8_t pfc_wanted(const struct worker *worker, unsigned port);

/* Whether the peer needs a PFC frame before the next refresh. */
bool pfc_is_outdated(const struct worker *worker, unsigned port);

/* Records that the peer may not have had our XOFF for these priorities. */
static inline void pfc_doubt_pause(struct port *port, uint8_t priorities)
{
    WRITE_ONCE(port->lapsed, port->lapsed | priorities);
}

/* Sends XOFF, XON or a refresh if one is due, past queues and shaper. Returns the next due time. */
tick_t pfc_send_due(struct worker *worker, unsigned port);

/* For any reader of the port whose rxq wants XOFF: whether to leave frames in the device. */
bool pfc_stops_reading(const struct worker *worker, unsigned port);

/* Acts on a PFC frame from the peer, and frees it. */
void pfc_receive(struct worker *worker, unsigned port, struct rte_mbuf *frame);

/*
 * Returns the priorities that the peer has paused. Lowers `due` to when a backlogged one resumes.
 */
uint8_t pfc_held(struct worker *worker, unsigned port, tick_t *due);

/* Cancels the pauses in both directions, after the link has gone down. */
void pfc_link_down(struct worker *worker, unsigned port);

/* When a link comes up, its peer has had no XOFF, so wanted pauses count as lapsed. */
void pfc_link_up(struct worker *worker, unsigned port);

/* For any thread: the total time paused up to `now`. */
static inline tick_t pause_elapsed(const struct pause_timer *timer, tick_t now)
{
    return sub_floor(READ_ONCE(timer->total), sub_floor(READ_ONCE(timer->until), now));
}
