/*
 * A switch. It has no globals, and reads neither a clock nor a device: whoever drives it hands in
 * the time and the frames, and is called back to send them. roceswd does that from the TSC and
 * ethdev, and tests from a virtual clock.
 *
 * Calls that take a `struct sw` belong to one control thread, and calls that take a
 * `struct worker` to that worker's thread. One thread may play all of them.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/qos/buffer_profile.h"

struct forecast_table;
struct kernel_routes;
struct sw;
struct worker;

/* How a worker reaches frame memory and ports. `worker` is the caller's index. */
struct sw_io {
    void *context;
    /*
     * Takes as many of the first frames as it can, and says how many. It may not call back. They
     * are all of one priority, or are one PFC frame, as their notes say.
     */
    unsigned (*transmit)(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count);
    /* A frame of this length, for PFC or for control, or null. */
    struct rte_mbuf *(*allocate)(void *context, unsigned length);
    /* A private copy for flooding, or null. */
    struct rte_mbuf *(*copy)(void *context, const struct rte_mbuf *frame);
    void (*free)(void *context, struct rte_mbuf *frame);
};

struct sw_options {
    struct sw_io io;
    const struct port_device_info *facts; /* one for each port, or null */
    uint64_t seed;
    uint64_t descriptors; /* the frame memory that there is for the buffer; 0 if unlimited */
    bool resident;        /* make the tables' memory at once rather than as it is used */
    bool has_slow_path;   /* control takes and sends frames (punt.h, own.h), and may
                             sw_set_kernel_routes */
};

/* On success the switch owns `config`. Its links start up. */
int sw_create(struct config *config, const struct sw_options *options, struct sw **sw,
              struct error *error);

/* Frees the frames that are still queued. The workers must have stopped. */
void sw_destroy(struct sw *sw);

const struct config *sw_config(const struct sw *sw);
struct worker *sw_worker(const struct sw *sw, unsigned index);

/* The receive queue of `port` that this worker reads, or -1. */
int sw_rx_queue(const struct config *config, unsigned worker, unsigned port);

/*
 * Changes, which each worker takes up at its next call. They fail only with nothing changed.
 * sw_apply takes a configuration from a live config_change, and owns it on success;
 * sw_set_kernel_routes likewise owns `learnt`, which replaces all that was learnt before, and
 * sw_set_forecast_table its own, which may be null.
 */
int sw_apply(struct sw *sw, struct config *config, struct error *error);
int sw_set_kernel_routes(struct sw *sw, struct kernel_routes *kernel, struct error *error);
int sw_set_forecast_table(struct sw *sw, struct forecast_table *forecast_table,
                          struct error *error);
int sw_set_link(struct sw *sw, unsigned port, bool up, struct error *error);
int sw_set_storms(struct sw *sw, unsigned port, uint8_t drop, uint8_t forward, struct error *error);
int sw_force_pause(struct sw *sw, unsigned port, uint8_t priorities, struct error *error);
int sw_clear_counters(struct sw *sw, struct error *error);

/* True once every worker has taken up every change. */
bool sw_settled(const struct sw *sw);

/* Control's housekeeping: ages MAC addresses and frees old tables. Returns when it is next due. */
tick_t sw_maintain(struct sw *sw, tick_t now);

/* How many frames may be read from a port now, up to BURST. At 0, leave them in the device. */
unsigned worker_room(struct worker *worker, unsigned port);

/* Takes frames from a port that this worker reads, no more than worker_room allowed. */
void worker_receive(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count,
                    tick_t now);

/*
 * Sends what is due, PFC included, and returns when something next is. Call it then, after
 * worker_receive, after a change, and after another worker of the switch has done work.
 */
tick_t worker_poll(struct worker *worker, tick_t now);

/* Grows whenever the worker does something. */
uint64_t worker_progress(const struct worker *worker);
