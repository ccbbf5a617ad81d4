/*
 * Measures a setting on live traffic, from a series of windows. It waits for the queue to settle,
 * counts only time in which traffic flowed, and measures for longer if the windows disagree. The
 * caller owns the struct, on one thread.
 */
#pragma once

#include "lib/tune/sample.h"

enum estimator_state {
    ESTIMATOR_MORE,
    ESTIMATOR_DONE,
    ESTIMATOR_IDLE,     /* no traffic for longer than `patience` */
    ESTIMATOR_NO_STEPS, /* traffic, but no step in several times that */
};

struct estimator {
    /* For the caller to set, with the rest zeroed. */
    tick_t window;
    tick_t patience;
    bool needs_steps; /* it goes on until it has timed a few */
    double usual_bps; /* a window far below this rate, with no queue, counts as idle */

    tick_t silent, stepless;
    uint64_t steps;
    tick_t step_time;
    double settling, measured; /* in windows */
    bool settled;
    double last_level, last_trend;
    struct tune_sample sum;
    /* Over the windows, each weighted by its bytes. */
    double weight, squared_weight, rate, squared_rate, paused;
};

enum estimator_state estimator_add(struct estimator *estimator, const struct tune_sample *sample);
struct tune_metrics estimator_result(const struct estimator *estimator);

bool sample_is_congested(const struct tune_sample *sample);
