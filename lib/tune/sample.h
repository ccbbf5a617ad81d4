/*
 * A switch's telemetry for the tuner: its port groups, and a record of each for one window of time.
 * A port group is one lossless priority on the ports of one role and speed, on any number of
 * switches. These are plain values, which the caller owns.
 */
#pragma once

#include "lib/histogram.h"
#include "lib/tune/model/incast.h"

struct group_name {
    char text[96];
};

struct tune_group {
    struct group_name name; /* ROLE/SPEED/PRIORITY */
    uint64_t priority;
    uint64_t ports;
    uint64_t speed_bps;
    tick_t delay;
    uint64_t longest_frame_bytes;
    uint64_t pool_bytes;
    uint64_t ingress_ports; /* the other ports of its switch */
    uint64_t needed_headroom_bytes;
    bool fixed_size;         /* the buffer's size is set, so headroom shrinks the pool */
    bool fragile;            /* pausing sooner could drop, or alpha has no effect */
    struct watermarks start; /* of its first port, but the largest headroom; `ecn` of any port */
    uint64_t xon_bytes, cell_bytes;
};

/* Times are summed over the group's ports, except where it says otherwise. */
struct tune_record {
    uint64_t bytes;
    uint64_t marks;
    uint64_t pauses;
    uint64_t drops; /* of lossless frames */
    uint64_t storms;
    tick_t paused;
    tick_t on;           /* the longest that any one port had traffic */
    double area;         /* the queues' lengths, in bytes x ticks */
    double longest_area; /* of any one port */
    tick_t histogram[QUEUE_BUCKETS];
    double qps_area, counted_area; /* their ratio is the mean fan-in, weighted by queued bytes */
    uint64_t frame_bytes;          /* the largest mean of any QP */
    uint64_t headroom_peak_bytes;
    tick_t only_receiving;  /* of ports in use whose own queues had no traffic */
    uint64_t busiest_bytes; /* of any one port */
    uint64_t qp_bytes;      /* the most that any QP has sent */
    /* In ticks, summed over QPs. A bystander's own egress queue is short. */
    double qp_time, bystander_time, bystander_paused;
};

#define TUNE_WATCHED_QPS 256

/* One of the QPs with the least keys, which every switch on its path therefore watches. */
struct watched_qp {
    uint64_t key;
    uint64_t bytes, most_bytes; /* in the window: on all switches together, and on any one */
};

enum lease_state {
    LEASE_NONE,    /* the last good setting is in force */
    LEASE_HELD,    /* a trial's setting is in force */
    LEASE_EXPIRED, /* the trial was rolled back, since nobody renewed it */
    LEASE_ABORTED, /* the trial was rolled back, after drops or a pause storm */
};

struct tune_sample {
    unsigned count;
    struct tune_group groups[TUNE_MAX_GROUPS];
    struct tune_record records[TUNE_MAX_GROUPS];
    tick_t length;
    enum lease_state lease;
    bool disturbed; /* counters were cleared, so the records fall short */

    unsigned watched_count;
    struct watched_qp watched[TUNE_WATCHED_QPS]; /* by key */
    uint64_t timed_pairs;                        /* of hosts, whose steps are known */
    uint64_t steps;   /* of those pairs, that began under the trial and ended in the window */
    tick_t step_time; /* of all those steps */
};

/* -1 if there is none. */
int sample_find(const struct tune_sample *sample, const char *name);

/* Adds ports to the group of that name, or a new group. Returns its index, or -E2BIG. */
int sample_add_group(struct tune_sample *sample, const struct tune_group *group,
                     struct error *error);

/* Merges the record of other ports in the same window, or of the same ports in a later window. */
void record_merge_ports(struct tune_record *total, const struct tune_record *part);
void record_merge_windows(struct tune_record *total, const struct tune_record *part);

/* Adds another switch's sample of the same time. */
int sample_merge(struct tune_sample *total, const struct tune_sample *part, struct error *error);

/* All groups as one. */
struct tune_record sample_total(const struct tune_sample *sample);

/* Averages over the time in which traffic flowed. */
struct tune_metrics record_metrics(const struct tune_record *record);

/* Likewise of all groups. Throughput counts each byte once, however many switches it crosses. */
struct tune_metrics sample_metrics(const struct tune_sample *sample);

/* What the counters of one port have gained from `before` to `after`. */
struct tune_record record_difference(const struct tune_record *after,
                                     const struct tune_record *before);

/* The length that the queue stayed under for `share` of that time, rounded up to a bucket. */
uint64_t record_percentile_bytes(const struct tune_record *record, double share);

double record_fan_in(const struct tune_record *record);
bool record_is_congested(const struct tune_record *record, const struct tune_group *group);

/* What the model needs to know of a group under this traffic. */
struct model_link group_link(const struct tune_group *group, const struct tune_record *record,
                             const struct model_hosts *hosts, uint64_t max_frames);

/* The form in which a central tuner receives a sample. Null if memory ran out. */
json_t *sample_to_json(const struct tune_sample *sample);
int sample_from_json(json_t *object, struct tune_sample *sample, struct error *error);
