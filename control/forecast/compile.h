/*
 * Compiles the pending forecasts into this leaf's forecast table, which the workers read. The
 * caller owns the table. For the control thread.
 */
#pragma once

#include "control/forecast/planner.h"

/* Null if memory ran out. Lowers `*next` to when the table would change with no new forecast. */
struct forecast_table *forecast_compile(struct planner *planner, tick_t now, tick_t *next);
