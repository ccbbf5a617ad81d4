/*
 * The PFC watchdog. A storm is a lossless queue that has had frames, been paused and sent nothing
 * for the detection time. It ends when no XOFF has come for the restoration time. The control loop
 * owns the state. For the control thread, which passes in the time.
 */
#pragma once

#include "control/loop/loop.h"
#include "dataplane/switch.h"

struct pfc_storm {
    bool stuck; /* at each poll since `stuck_at` */
    bool active;
    uint32_t departures;
    tick_t stuck_at;
    uint64_t detected;
    uint64_t restored;
    /* Kept for `why`, whatever the action. No frame in the queue came before `queued_since`. */
    tick_t queued_since;
    tick_t noted_at; /* becomes that, once `departures` has reached `noted_departures` */
    uint32_t noted_departures;
};

struct watchdog {
    struct sw *sw;
    struct notifier notifier;
    struct pfc_storm (*storms)[PRIORITIES]; /* by port */
};

int pfc_watchdog_init(struct watchdog *watchdog, struct sw *sw, const struct notifier *notifier,
                      struct error *error);
void pfc_watchdog_release(struct watchdog *watchdog);

/* Returns when to call it next. Calling it sooner does no harm. */
tick_t pfc_watchdog_poll(struct watchdog *watchdog, tick_t now);

void pfc_watchdog_clear_counters(struct watchdog *watchdog);

/* The watchdog that a control loop runs. */
struct watchdog *pfc_watchdog_of(const struct control_loop *loop);
