/*
 * Turns the workers' counters into one record for each group of ports and window of time. It only
 * reads the switch. The caller owns the sampler. For the control thread, which passes in the time.
 */
#pragma once

#include "control/pfc_watchdog.h"
#include "control/tune/qp_watch.h"

struct sampler_source {
    struct sw *sw;
    const struct watchdog *watchdog;
    /* Both may be null. By default a port is `fabric` if a route leads through it, else `host`. */
    void (*name_role)(void *context, unsigned port, struct group_name *role);
    uint64_t (*device_drops)(void *context, unsigned port);
    void *context;
    const struct control_loop *loop; /* null in the lab, whose hosts count bytes and time steps */
};

/* One lossless priority of one port. */
struct sampled_queue {
    unsigned port, priority, group;
    struct tune_record before; /* its counters when the window began */
    struct tune_record seen;   /* the QP counts gathered during this window */
    /* At the latest count of QPs, and in the time before it. */
    double last_area;
    uint64_t last_bytes;
    tick_t last_paused;
    unsigned qps;
    double area, paused_share;
    double wait;   /* of its mean byte, in ticks */
    bool is_short; /* beside the longest queue of the switch */
};

struct tune_sampler {
    struct sampler_source source;
    struct tune_sample *groups; /* with no records */
    struct sampled_queue *sampled;
    unsigned count;
    int (*indexes)[PRIORITIES]; /* by port: the index in `sampled`, or -1 */
    struct qp_watch *watch;     /* or null */
    tick_t window_at, counted_at;
    uint32_t scans;
    uint32_t clears;
};

/* Groups the ports as they are configured now. Release it whether or not this fails. */
int sampler_init(struct tune_sampler *sampler, const struct sampler_source *source, tick_t now,
                 struct error *error);
void sampler_release(struct tune_sampler *sampler);

/* Counts the QPs that sent data lately, or within `recently` if that is longer. */
void sampler_count_qps(struct tune_sampler *sampler, tick_t now, tick_t recently);

/* Reads the watched QPs. Steps are timed as finely as this is called. */
void sampler_watch_qps(struct tune_sampler *sampler, tick_t now);

/* Counts the QPs once more, and ends the window. */
void sampler_take_sample(struct tune_sampler *sampler, tick_t now, struct tune_sample *sample);

/* Lossless drops and storms, added up. It falls when counters are cleared. */
uint64_t sampler_loss_count(const struct tune_sampler *sampler);

/* A group of this one port. */
struct tune_group sampler_describe_port(const struct sw *sw, unsigned port, unsigned priority);

/* The source for the jobs of a control loop. */
static inline struct sampler_source sampler_source_of(const struct control_loop *loop)
{
    return (struct sampler_source){loop->sw, pfc_watchdog_of(loop),
                                   .device_drops = loop->options.device_drops,
                                   .context = loop->options.context, .loop = loop};
}
