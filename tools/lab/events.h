/*
 * The [event NAME] sections: links that fail and return, live changes, and pause storms. The run
 * owns them, on its one thread.
 */
#pragma once

#include "tools/lab/engine/network.h"
#include "tools/lab/fabric/routes.h"

struct scenario_events {
    struct network *network;
    struct routes *routes;
    struct scenario_event *list;
    size_t count;
    struct timer reconvergence;
    tick_t last_at; /* after this, no event changes anything */
};

/*
 * Reads the events and sets their timers. Each `set` is tried on the switches' configurations
 * here, so that none fails in mid-run. Release it whether or not this fails.
 */
int scenario_events_init(struct scenario_events *events, const struct ini *ini,
                         struct network *network, struct routes *routes, struct error *error);
void scenario_events_release(struct scenario_events *events);

/*
 * Makes a live change now, from words such as "leaf priority 3 ecn_min=50KB". A refused change
 * alters no switch.
 */
int scenario_apply_set(struct network *network, const char *words, struct error *error);
