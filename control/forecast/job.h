/*
 * The planner as a job of the control loop, which polls it once it has been given a forecast. The
 * loop owns the planner. For the control thread.
 */
#pragma once

#include "control/forecast/planner.h"
#include "control/loop/loop.h"

/* As planner_take and planner_take_qp. They also schedule the planner's next pass. */
int planner_submit(struct control_loop *loop, const struct forecast *forecast, tick_t now,
                   struct error *error);
int planner_submit_qp(struct control_loop *loop, const struct forecast_qp *qp, tick_t now,
                      struct error *error);

/* The planner that a control loop runs. */
struct planner *planner_of(const struct control_loop *loop);
