/* Sending a frame over a simulated wire, and losing it there. Private to this folder. */
#pragma once

#include "tools/lab/engine/network.h"

enum sim_event_kind {
    SIM_EVENT_ARRIVAL, /* the subject of this and the next is a host's node */
    SIM_EVENT_WAKE,
    SIM_EVENT_TIMER,
};

static ALWAYS_INLINE void wire_send(struct network *network, struct wire *wire,
                                    struct lab_frame *frame, tick_t now)
{
    uint32_t bytes = wire_bytes(frame->mbuf.pkt_len);
    tick_t start = max_u64(wire->free_at, now);
    struct rx_end *rx_end = wire->rx_end;

    if (UNLIKELY(wire->capture))
        link_capture_frame(wire->capture, &frame->mbuf, start, network->settled_at);
    wire->free_at = start + pace_ticks(wire->pace, bytes);
    wire->bytes += bytes;

    tick_t at = wire->free_at + wire->delay;
    if (!wire->receiver_due) {
        frame->arrival =
            (struct sim_event){.at = at, .kind = SIM_EVENT_ARRIVAL, .subject = wire->receiver};
        timer_wheel_add(&network->wheel, &frame->arrival);
        return;
    }
    frame->next = NULL;
    frame->next_at = TICK_NEVER;
    if (rx_end->first) {
        rx_end->last->next = frame;
        rx_end->last->next_at = at;
    } else {
        rx_end->first = frame;
        rx_end->first_at = at;
        *wire->receiver_due = min_u64(*wire->receiver_due, at);
    }
    rx_end->last = frame;
}

/* If the link is down or the frame has an error, counts and frees the frame and returns true. */
static ALWAYS_INLINE bool wire_loses(struct network *network, const struct rx_end *rx_end,
                                     struct lab_frame *frame, tick_t now)
{
    if (UNLIKELY(now <= rx_end->dead_until))
        network->losses[rx_end->wire].down++;
    else if (UNLIKELY(rx_end->has_errors) &&
             random_unit(&network->random) < network->fabric->links[rx_end->wire / 2].error_rate)
        network->losses[rx_end->wire].errors++;
    else
        return false;
    frame_free(&network->pool, frame);
    return true;
}

/* switch_step.c: takes every switch through all that is due before `limit`. */
void switches_advance(struct network *network, tick_t limit);
