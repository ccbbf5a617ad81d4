/*
 * Counters and occupancy, added up over the workers. For control. While frames flow, two figures
 * may be a burst apart; when they have stopped, all agree.
 */
#pragma once

#include "dataplane/state.h"

struct port_stats {
    struct ingress_counters in;
    struct egress_counters out;
    uint64_t sent_frames; /* PFC included */
    uint64_t sent_bytes;
    uint64_t drops[DROP_REASONS]; /* both directions */
    uint64_t dropped;
};

/* carried + received + generated = sent + queued + consumed + dropped */
struct frame_stats {
    uint64_t carried; /* were queued when the counters were last cleared */
    uint64_t received;
    uint64_t generated;
    uint64_t sent;
    uint64_t queued;
    uint64_t consumed;
    uint64_t dropped;
};

struct pg_stats {
    struct occupancy held[RESOURCES];
    uint32_t shared_peak_cells;
    uint32_t headroom_peak_cells;
};

struct pool_stats {
    uint32_t shared[RESOURCES];
    uint32_t shared_peak[RESOURCES];
    uint32_t headroom_cells;
    uint32_t headroom_peak_cells;
};

struct port_stats port_stats_read(const struct sw *sw, unsigned port);
struct frame_stats frame_stats_read(const struct sw *sw);
struct pg_stats pg_stats_read(const struct sw *sw, unsigned port, unsigned group);
struct pool_stats pool_stats_read(const struct sw *sw);

/* The two steps of frame_stats_read: `carried` and `queued`, and then each port. */
struct frame_stats frame_stats_begin(const struct sw *sw);
void frame_stats_add_port(struct frame_stats *stats, const struct port_stats *port);

/* A queue's length in bytes, integrated over ticks since the last clear, and its mean. */
double queue_stats_area(const struct sw *sw, unsigned port, unsigned priority, tick_t now);
double queue_stats_mean(const struct sw *sw, unsigned port, unsigned priority, tick_t now);

/* For a worker: the frames that it has seen come, less those that it has seen go. */
int64_t worker_unaccounted(const struct worker *worker);
