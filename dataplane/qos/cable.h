/*
 * An emulated cable behind a port's egress: delay, jitter that keeps order, and loss. Its frames
 * have left their queue, so they are not charged, marked or paused. The port's owner owns it.
 */
#pragma once

#include "dataplane/switch.h"

/* Frames linked by frame_meta.next. Each has the time at which it is due in `tx_offload`. */
struct cable_lane {
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    bool is_refused; /* the device did not take its first frame */
};

/* PFC frames have a lane of their own, so that data which the device refuses cannot hold them. */
struct cable {
    struct cable_lane data, pfc;
    tick_t last_due;
    uint32_t frames;
};

/* As sw_io's `transmit`. On a port with no cable, it is that. */
unsigned cable_transmit(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                        unsigned count);

/* Gives the devices the frames that are due, and returns when the next is. */
tick_t cables_serve(struct worker *worker);

/* Drops the frames that are on their way. */
void cable_link_down(struct worker *worker, unsigned port);

/* The workers must have stopped. */
void cable_release(struct cable *cable, const struct sw_io *io);
