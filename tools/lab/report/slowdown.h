/* Statistics of the flows that finished. Times are whole nanoseconds, as in fct.txt. */
#pragma once

#include "tools/lab/report/results.h"

struct ranked_flow {
    double slowdown; /* max(1, completion time / ideal) */
    const struct flow_result *flow;
};

/* From the least slowdown to the greatest. Free `flows`. */
struct slowdown_ranking {
    struct ranked_flow *flows;
    size_t count;
};

/* If `count` is 0, the other fields are NAN. */
struct slowdown_stats {
    size_t count;
    double mean, median, p99, max; /* of the slowdown */
    double mean_bytes, mean_fct_ns;
};

uint64_t whole_ns(tick_t ticks);
bool flow_finished(const struct flow_result *flow);

/* 0 or -ENOMEM. */
int ranking_make(const struct results *results, struct slowdown_ranking *ranking);

/* The index of the least of `count` sorted values with `thousandths` of them at or below it. */
size_t percentile_index(size_t count, unsigned thousandths);

/*
 * The statistics of each class, to free; null if memory ran out. Flows of a class that is out of
 * range are left out, and with no `class_of` all are in class 0.
 */
struct slowdown_stats *ranking_stats(const struct slowdown_ranking *ranking,
                                     size_t (*class_of)(const struct flow_result *),
                                     size_t class_count);
