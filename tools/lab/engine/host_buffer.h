/*
 * A NIC's receive buffer, between a host's wire and its transport. The lossless priorities share
 * it, it drains at a fixed speed, and it pauses them all when it fills.
 */
#pragma once

#include "tools/lab/engine/network.h"

/* Each field is explained in scenario.c. */
struct host_buffer_settings {
    uint64_t xoff_bytes;
    uint64_t headroom_bytes;
    uint64_t drain_bps;
};

/* For a node that has its host. `lossless` is a mask of priorities. Free it with free(). */
int host_buffer_create(struct station *station, const struct host_buffer_settings *settings,
                       uint8_t lossless, struct error *error);

/* Queues or drops a lossless frame that has arrived. False for any other, which it leaves. */
bool host_buffer_take(struct station *station, struct lab_frame *frame);

/* Hands the host what has drained, and sends PFC. Returns when it is next due. */
tick_t host_buffer_serve(struct station *station);
