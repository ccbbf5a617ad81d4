/*
 * Frame counters of the ports, added up over the workers. For the control thread. While frames
 * flow, two figures may be a burst apart; when they have stopped, all agree.
 */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/switch.h"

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

struct port_stats port_stats_read(const struct sw *sw, unsigned port);
struct frame_stats frame_stats_read(const struct sw *sw);

/* The two steps of frame_stats_read: `carried` and `queued`, and then each port. */
struct frame_stats frame_stats_begin(const struct sw *sw);
void frame_stats_add_port(struct frame_stats *stats, const struct port_stats *port);
