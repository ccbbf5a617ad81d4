/*
 * Compiles the agreed path plan and the pending forecasts into this leaf's forecast table, which
 * the workers read. The caller owns the table. For the control thread.
 */
#pragma once

#include "control/forecast/path_plan.h"

struct forecast_compile_input {
    const struct sw *sw;
    const struct timeline *timeline;
    const struct forecast_streams *streams;
    const struct leaf_topology *topology;
    const struct path_plans *path_plans;
    bool spare_watermarks;
    tick_t now;
};

/* Null if memory ran out. Lowers `*next` to when the table would change with no new forecast. */
struct forecast_table *forecast_compile(const struct forecast_compile_input *input, tick_t *next);
