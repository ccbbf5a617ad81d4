/*
 * The control loop of one switch, which roceswd and the lab both run. It is a list of jobs. A job
 * is one feature's state and periodic work, and registers itself from that feature's file with
 * CONTROL_JOB_REGISTER.
 *
 * The loop has no timer. Its driver keeps one for each `enum control_timer`, and calls
 * control_loop_poll with the time. Everything here belongs to the control thread.
 */
#pragma once

#include "dataplane/switch.h"

struct control_loop;
struct port_change;
struct timeline;

/* The jobs of one timer are polled together, as soon as any of them is due. */
enum control_timer {
    CONTROL_TIMER_PERIODIC,  /* the default, for work that is due every few milliseconds */
    CONTROL_TIMER_SLOW_PATH, /* for punted frames and changes, which cannot wait that long */
    CONTROL_TIMER_PLANNER,   /* idle until a forecast arrives */
    CONTROL_TIMER_TRIAL,     /* for a tuning trial in the lab, whose tuner chooses the times */
    CONTROL_TIMERS,
};

/* Any function may be null. `state` is the job's own memory, which starts zeroed. */
struct control_job {
    /*
     * Jobs start and are called from the lowest order up, and stop in reverse. A job's order is
     * unique, and above that of each job whose state it uses while it starts or stops.
     */
    unsigned order;
    enum control_timer timer;
    bool runs_in_lab;
    size_t state_bytes;

    /* roceswd starts the jobs before the workers. `stop` is called even if `start` has failed. */
    int (*start)(struct control_loop *loop, void *state, tick_t now, struct error *error);
    void (*stop)(void *state);

    /* Returns when it is next due, or TICK_NEVER. It may be called sooner. */
    tick_t (*poll)(struct control_loop *loop, void *state, tick_t now);

    /* Just before and just after the switch's counters are cleared. */
    void (*before_clear)(void *state, tick_t now);
    void (*clear)(void *state, tick_t now);

    /* After an operator has changed the configuration from the loop's `replaced`. */
    void (*reconfigure)(void *state, const struct notifier *warnings);

    /* Whether the work that `reconfigure` began is done. The change's reply waits for that. */
    bool (*is_reconfigured)(void *state, const struct notifier *warnings);

    /* Before roceswd stops, while the workers can still send frames. */
    void (*shutdown)(struct control_loop *loop, void *state);
};

#define CONTROL_JOB_REGISTER(job)                                                                  \
    static const struct control_job *const job##_entry                                             \
        __attribute__((used, section("rocesw_control_jobs"))) = &(job)

/* The steps of a change that needs devices or frame memory. They are those of one build. */
struct port_change_ops {
    bool (*is_needed)(const struct config *running, const struct config *next);
    /* Null if memory ran out. */
    struct port_change *(*begin)(struct control_loop *loop);
    /* On the builder's thread. With `is_check`, it leaves no device open. */
    int (*prepare)(struct port_change *change, const struct config *running,
                   const struct config *next, bool is_check, struct error *error);
    /* After a `prepare` that succeeded: tells the switch what `next` will have. */
    void (*offer)(struct port_change *change, const struct config *next);
    /* Frees it. */
    void (*end)(struct port_change *change, bool is_applied);
};

/* All that differs between roceswd and the lab. Any function may be null. */
struct control_loop_options {
    bool is_lab; /* start only the jobs that are marked `runs_in_lab` */
    struct notifier log;

    /* The driver's own. roceswd's jobs find the struct daemon here. */
    void *context;

    /* Asks the driver to poll a timer at `at`, or at once if that has passed. */
    void (*wake)(void *context, enum control_timer timer, tick_t at);

    /* Asks the driver to run again the commands that have deferred their replies. */
    void (*resume)(void *context);

    /* Whether long builds of a FIB get a thread. Otherwise each has ended as it is submitted. */
    bool builds_on_threads;

    const struct port_change_ops *port_changes; /* null if ports have no devices */

    /* The frames that a port's device has lost on arrival. The lab has no devices. */
    uint64_t (*device_drops)(void *context, unsigned port);

    /*
     * The real clock, if workers are threads. Null on a virtual clock, where control takes no time.
     */
    tick_t (*clock)(void);

    /* After a pass, the planner holds off for this multiple of the pass's time by `clock`. */
    unsigned planner_holdoff_factor;

    /* Whether forecasts must leave ECN watermarks alone for now. Null in the lab. */
    bool (*spare_watermarks)(const struct control_loop *loop, tick_t now);

    /* The forecast transfers, on whose hosts a tuner times steps. */
    const struct timeline *(*forecasts)(const struct control_loop *loop);
};

/* Starts zeroed, and may not move once it has started. */
struct control_loop {
    struct sw *sw;
    struct control_loop_options options;
    uint64_t epoch_ns; /* what the wall clock read at tick 0, since 1970; its driver sets this */
    const struct config *replaced; /* only while the jobs' `reconfigure` is being called */
    struct running_job *jobs;
    size_t started;
};

/* Call control_loop_stop whether or not this fails. `sw` must outlive that call. */
int control_loop_start(struct control_loop *loop, struct sw *sw,
                       const struct control_loop_options *options, tick_t now, struct error *error);
void control_loop_stop(struct control_loop *loop);

/* Polls the jobs of one timer, and returns when the first of them is next due. */
tick_t control_loop_poll(struct control_loop *loop, enum control_timer timer, tick_t now);

static inline void control_loop_wake(const struct control_loop *loop, enum control_timer timer,
                                     tick_t at)
{
    if (loop->options.wake)
        loop->options.wake(loop->options.context, timer, at);
}

static inline void control_loop_resume(const struct control_loop *loop)
{
    if (loop->options.resume)
        loop->options.resume(loop->options.context);
}

/* A job that has much to do works for this long at a time, and asks to be polled again at once. */
#define CONTROL_SLICE (2 * TICKS_PER_MS)

/* How often a job looks whether its work on another thread is done. */
#define BACKGROUND_POLL (500 * TICKS_PER_US)

/* The state of a job, which must have started. A feature wraps this in a typed function. */
void *control_loop_state(const struct control_loop *loop, const struct control_job *job);

/* Clears the counters of the switch, and then those of the jobs. */
int control_loop_clear_counters(struct control_loop *loop, tick_t now, struct error *error);

/* These call each job's function of that name. */
void control_loop_reconfigure(struct control_loop *loop, const struct config *before,
                              const struct notifier *warnings);
bool control_loop_is_reconfigured(struct control_loop *loop, const struct notifier *warnings);
void control_loop_shutdown(struct control_loop *loop);

/* How long a command waits for the workers. The control thread does nothing else meanwhile. */
#define WORKER_WAIT_TIMEOUT (500 * TICKS_PER_MS)
#define WORKER_WAIT_STEP_US 50

/*
 * Sleeps until every worker has taken up every change. False after `timeout`. Without a `clock`
 * there are no threads to wait for.
 */
bool control_loop_wait_for_workers(const struct control_loop *loop, tick_t timeout);

/*
 * Waits for the workers after a change, so that the next command sees its effect. A late worker
 * causes a warning and no failure, since the change stays applied.
 */
void control_loop_confirm_change(const struct control_loop *loop, const struct notifier *warnings);
