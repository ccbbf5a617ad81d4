/*
 * In a large fabric, a node's state has left the cache by the time that its turn comes again.
 * These start to fetch what its next frames will need, all at once. They change nothing.
 */
#pragma once

#include "tools/lab/engine/network.h"

#define LINKS_THAT_STAY_CACHED 128 /* with no more, prefetching only costs time */
#define BATCH_FRAMES 256

/* A frame at the end of its wire. */
struct arrived_frame {
    struct lab_frame *frame;
    tick_t at;
    unsigned port;
};

/* For the wheel's `prefetch`, with the network as its context. */
void prefetch_host(const void *context, const struct sim_event *event);

void prefetch_port(const struct network *network, const struct station *station, unsigned port);
void prefetch_qps(struct station *station, const struct arrived_frame *batch, unsigned count);
