/* Egress queues and their PFC state. For the control thread, which hands in the time. */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/switch.h"
#include "lib/histogram.h"

/* The pauses of one priority in one direction, since the counters were last cleared. */
struct pause_stats {
    tick_t until;   /* when the latest pause ends, or ended */
    tick_t total;   /* the time paused, counted up to `until` */
    tick_t elapsed; /* the time paused, counted up to now */
};

/* One priority of one port. */
struct queue_stats {
    uint64_t bytes;
    uint32_t frames;
    uint32_t departures; /* frames that have left; it wraps, and is never cleared */
    tick_t cleared_at;
    double byte_ticks; /* the length in bytes, integrated from `cleared_at` to now */
    struct queue_counters counters;

    bool pausing;               /* the peer was last told to pause */
    struct pause_stats imposed; /* on the peer */
    bool lapsed;                /* that pause may not have held the peer */
    struct pause_stats obeyed;
    tick_t last_xoff; /* when an XOFF was last received */
};

struct queue_stats queue_stats_read(const struct sw *sw, unsigned port, unsigned priority,
                                    tick_t now);

/* A queue's `byte_ticks` alone, which a worker may ask for too; and its mean length in bytes. */
double queue_stats_area(const struct sw *sw, unsigned port, unsigned priority, tick_t now);
double queue_stats_mean(const struct sw *sw, unsigned port, unsigned priority, tick_t now);

/* The time that the queue has spent in each bucket of lengths. It is never cleared. */
void queue_histogram_read(const struct sw *sw, unsigned port, unsigned priority, tick_t now,
                          tick_t histogram[QUEUE_BUCKETS]);

/* The priorities, a bit for each, on which a port's peer was last told to pause. */
uint8_t port_pausing(const struct sw *sw, unsigned port);

/* The source of the last PFC frame that came since the link came up. False if there was none. */
bool port_pausing_peer(const struct sw *sw, unsigned port, struct mac_address *mac);

/*
 * Whether the queue holds a frame that came in by port `ingress`. It walks the queue, so only a
 * thread that also runs the workers may call it, as in the lab.
 */
bool queue_holds_frame_from(const struct sw *sw, unsigned port, unsigned priority,
                            unsigned ingress);
