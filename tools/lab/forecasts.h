/*
 * Delivers the traffic's forecasts to each leaf's planner, with the errors and losses that
 * [forecaster] sets. The run owns the state, on its one thread.
 */
#pragma once

#include "control/forecast/planner.h"
#include "tools/lab/controller.h"
#include "tools/lab/flows.h"
#include "tools/lab/scenario.h"

struct forecasts {
    struct flows *flows;
    struct forecaster_settings settings;
    struct control_loop **leaves; /* null for a leaf that takes no forecasts, or if none does */
    struct timer timer;
    uint64_t seed;
    struct random random;
    uint64_t sent, lost;
    struct named_count *extras;
};

/* `controllers` is by switch. Release it whether or not this fails. */
int forecasts_init(struct forecasts *forecasts, const struct ini *ini, struct flows *flows,
                   struct switch_controller *controllers, uint64_t seed, struct error *error);
void forecasts_release(struct forecasts *forecasts);

/* Null unless that leaf takes forecasts. */
const struct planner *forecasts_planner(const struct forecasts *forecasts, uint32_t leaf);

/* Adds to the extras of `results`, if any leaf takes forecasts. */
int forecasts_finish(struct forecasts *forecasts, struct results *results, struct error *error);
