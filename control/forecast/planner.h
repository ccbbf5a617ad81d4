/*
 * The forecast planner: it turns forecasts into the workers' forecast table. Taking a forecast only
 * stores it, and planner_poll does the work, at a bounded rate. The control loop owns the planner.
 * For the control thread, which passes in the time.
 */
#pragma once

#include "control/forecast/turns.h"
#include "dataplane/switch.h"
#include "lib/forecast/announced_qps.h"
#include "lib/forecast/ranks.h"
#include "lib/forecast/timeline.h"

struct planner {
    struct sw *sw;
    struct timeline timeline;
    struct announced_qps qps;
    struct ranks ranks;
    struct turns turns;
    bool spare_watermarks; /* set during tuning, so that forecasts leave ECN watermarks alone */
    uint64_t refused;
    tick_t due;
    tick_t holdoff_until;       /* no pass is made before this */
    uint64_t unnamed_transfers; /* that commands have announced with no id */
};

/* The planner may not move afterwards. planner_release also accepts a zeroed one. */
void planner_init(struct planner *planner, struct sw *sw);
void planner_release(struct planner *planner);

/* These fail with -ENOSPC, -ENOMEM, or -ENOENT for an unknown rank. Poll after a batch of them. */
int planner_take(struct planner *planner, const struct forecast *forecast, tick_t now,
                 struct error *error);
int planner_take_qp(struct planner *planner, const struct forecast_qp *qp, tick_t now,
                    struct error *error);

/* Fails with -ENOSPC unless planner_take has room for all of these. */
int planner_admits(const struct planner *planner, const struct forecast *forecasts, size_t count,
                   struct error *error);

/* Returns when to call it next. It costs nothing if it is called sooner. */
tick_t planner_poll(struct planner *planner, tick_t now);
