/* Priority flow control at a port: pausing the peer, and being paused. For the port's owner. */
#pragma once

#include "dataplane/state.h"

/* How long to wait before offering a frame again to a device that refused it. */
#define DEVICE_RETRY (2 * TICKS_PER_US)

/* The priorities that the port's lanes want paused. */
uint8_t pfc_wanted(const struct worker *worker, unsigned port);

/* Sends XOFF, XON or a refresh if one is due, past queues and shaper. Returns the next due time. */
tick_t pfc_send_due(struct worker *worker, unsigned port);

/* For any reader of the port, while its lane wants a pause: whether to leave frames unread. */
bool pfc_stops_reading(const struct worker *worker, unsigned port);

/* Acts on a PFC frame from the peer, and frees it. */
void pfc_receive(struct worker *worker, unsigned port, struct rte_mbuf *frame);

/* The priorities that may not send now. Lowers `due` to when one that has frames may again. */
uint8_t pfc_held(struct worker *worker, unsigned port, tick_t *due);

/* After a link has gone down: neither side remembers a pause. */
void pfc_link_down(struct worker *worker, unsigned port);

/* As a link returns: its peer has heard no XOFF, and is free to send as after a lapse. */
void pfc_link_up(struct worker *worker, unsigned port);

static inline tick_t pause_elapsed(const struct pause_timer *timer, tick_t now)
{
    return sub_floor(READ_ONCE(timer->total), sub_floor(READ_ONCE(timer->until), now));
}
