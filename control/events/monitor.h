/*
 * Polls a switch's counters for pauses, storms, drops, link changes and QP moves, and writes them
 * to the event log. It adds no work for the workers. The control loop owns the state. For the
 * control thread, which passes in the time.
 */
#pragma once

#include "control/events/qp_moves.h"
#include "control/tune/sampler.h"

#define EVENT_MONITOR_INTERVAL (10 * TICKS_PER_MS)
/* An episode ends after this long without a pause or a drop. */
#define EPISODE_IDLE_TIMEOUT (500 * TICKS_PER_MS)

struct event_monitor {
    struct sampler_source source;
    struct event_log *event_log;
    struct port_monitor *ports;
    struct qp_moves moves;
    uint32_t clears;
    tick_t due, devices_due, moves_due;
};

/* The switch must be new. A monitor that is zeroed, or that failed, may be released too. */
int event_monitor_init(struct event_monitor *monitor, const struct sampler_source *source,
                       struct event_log *event_log, struct error *error);
void event_monitor_release(struct event_monitor *monitor);

/* Returns when to call it next. Calling it sooner does no harm. */
tick_t event_monitor_poll(struct event_monitor *monitor, tick_t now);

/* Scans now. Call it just before the counters are cleared, so that no count is missed. */
void event_monitor_poll_now(struct event_monitor *monitor, tick_t now);
