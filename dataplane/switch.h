/*
 * The interface that drives a switch. A switch has no globals, and reads neither a clock nor a
 * device: its driver hands in the time and the frames, and is called back to send them. roceswd
 * does that from the TSC and ethdev, and the lab and tests from a virtual clock.
 *
 * Calls that take a `struct sw` belong to one control thread, and calls that take a `struct worker`
 * to that worker's thread. One thread may make all the calls.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/qos/buffer_profile.h"

struct fib;
struct forecast_table;
struct kernel_routes;
struct sw;
struct worker;

/* How a worker reaches frame memory and ports. `worker` is the caller's index. */
struct sw_io {
    void *context;
    /*
     * Sends as many of the first frames as it can, and returns how many. It may not call the
     * switch. The frames are all of one priority, or are one PFC frame, as their frame_meta says.
     */
    unsigned (*transmit)(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count);
    /* Returns a frame of this length, for PFC, OAM or control; or null. */
    struct rte_mbuf *(*allocate)(void *context, unsigned length);
    /* A private copy for flooding, or null. */
    struct rte_mbuf *(*copy)(void *context, const struct rte_mbuf *frame);
    void (*free)(void *context, struct rte_mbuf *frame);
};

struct sw_options {
    struct sw_io io;
    const struct port_device_info *facts; /* one for each port, or null */
    uint64_t seed;
    uint64_t descriptors; /* how many mbufs the buffer may use; 0 if unlimited */
    bool may_add_ports;   /* up to MAX_PORTS; otherwise only where one was removed */
    bool resident;        /* fault in the tables' pages at once, not as they are used */
    bool has_slow_path;   /* allows punts, cpu_tx and sw_set_kernel_routes */
    /* Has `release` free a table that is no longer used, maybe on another thread. May be null. */
    void (*dispose)(void (*release)(void *table), void *table, size_t entries);
};

/* On success the switch owns `config`. Every link is up at first. */
int sw_create(struct config *config, const struct sw_options *options, struct sw **sw,
              struct error *error);

/* Frees the frames that are still queued. The workers must have stopped. */
void sw_destroy(struct sw *sw);

const struct config *sw_config(const struct sw *sw);
struct worker *sw_worker(const struct sw *sw, unsigned index);

/* The receive queue of `port` that this worker reads, or -1. */
int sw_rx_queue(const struct config *config, unsigned worker, unsigned port);

/*
 * Each of these publishes new tables, which a worker adopts at its next call. On failure nothing
 * has changed. On success the switch owns the argument: for sw_apply, a configuration from a live
 * config_change; for sw_set_kernel_routes, routes that replace all earlier ones; for
 * sw_set_forecast_table, a table or null.
 */
int sw_apply(struct sw *sw, struct config *config, struct error *error);
int sw_set_kernel_routes(struct sw *sw, struct kernel_routes *kernel, struct error *error);
int sw_set_forecast_table(struct sw *sw, struct forecast_table *forecast_table,
                          struct error *error);
int sw_set_link(struct sw *sw, unsigned port, bool up, struct error *error);
/* Makes the buffer profile again, for what is now known of a port's device. */
int sw_set_device(struct sw *sw, unsigned port, const struct port_device_info *device,
                  struct error *error);
int sw_set_storms(struct sw *sw, unsigned port, uint8_t drop, uint8_t forward, struct error *error);
int sw_force_pause(struct sw *sw, unsigned port, uint8_t priorities, struct error *error);
int sw_clear_counters(struct sw *sw, struct error *error);

/*
 * sw_apply builds a FIB unless fib_inputs_equal holds, and sw_set_kernel_routes always does, which
 * takes time by the number of routes. These take one that fib_build has made from the argument and
 * the switch's present FIB and other input. On success the switch owns `fib` too.
 */
int sw_apply_with_fib(struct sw *sw, struct config *config, struct fib *fib, struct error *error);
int sw_set_kernel_routes_with_fib(struct sw *sw, struct kernel_routes *kernel, struct fib *fib,
                                  struct error *error);

/* Gives what is known of a port that a coming change adds at this index. Its link starts down. */
void sw_expect_port(struct sw *sw, unsigned port, const struct port_device_info *device);

/* As `descriptors` in the options, for the changes that follow. */
void sw_set_descriptors(struct sw *sw, uint64_t descriptors);

/* Fails as sw_apply would, short of running out of memory, and changes nothing. */
int sw_check(const struct sw *sw, const struct config *config, struct error *error);

/* Once sw_settled holds after this, no worker is in a call of its driver's that began before it. */
int sw_begin_grace_period(struct sw *sw, struct error *error);

/* True once every worker has adopted the newest tables. */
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
