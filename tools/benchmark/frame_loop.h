/* The frames of a pcap file, in a loop. */
#pragma once

#include <rte_mbuf_core.h>

#include "lib/error.h"

#define LOOP_FRAMES 4096
#define LOOP_FRAME_BYTES 128

struct frame_loop {
    uint8_t frames[LOOP_FRAMES][LOOP_FRAME_BYTES];
    uint32_t length; /* of each */
    uint32_t count, next;
};

int frame_loop_load(struct frame_loop *loop, const char *path, struct error *error);

/* Returns the frame's data. */
uint8_t *frame_loop_fill(struct frame_loop *loop, struct rte_mbuf *frame);
