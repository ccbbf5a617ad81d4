/*
 * The data frames that an any-order receiver has taken beyond a gap. No memory is modelled, so it
 * keeps only what is needed to count each frame once those before it have come.
 */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"

#define REORDER_MAX_FRAMES 65536 /* from the first that is missing */

struct early_frame {
    tick_t came_at;
    uint16_t payload_bytes;
    uint8_t opcode;
    bool ack_request;
    bool is_present;
};

/* Distances count from the PSN that is expected next. Made by the first reorder_add; use free. */
struct reorder_window {
    uint32_t capacity; /* a power of two */
    uint32_t head;     /* the index of distance 0 */
    uint32_t count;
    uint32_t missing; /* while there is any frame: the distance of the nearest */
    struct early_frame frames[];
};

static inline const struct early_frame *reorder_at(const struct reorder_window *window,
                                                   uint32_t distance)
{
    return &window->frames[(window->head + distance) & (window->capacity - 1)];
}

static inline bool reorder_has(const struct reorder_window *window, uint32_t distance)
{
    return window && distance < window->capacity && reorder_at(window, distance)->is_present;
}

/* For a frame that it has not. False if that is too far ahead, or if memory ran out. */
bool reorder_add(struct reorder_window **window, uint32_t distance, struct early_frame frame);

/* Moves on by one PSN, and forgets the frame at distance 0 if it has that. */
void reorder_advance(struct reorder_window *window);
