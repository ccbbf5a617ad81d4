/*
 * The score of a setting, against the setting that tuning started from under the same traffic. The
 * start scores 0, and with the presets a point is worth 1 % of throughput. The functions keep no
 * state.
 */
#pragma once

#include <stdbool.h>

enum preset {
    PRESET_BALANCED,
    PRESET_LATENCY,
    PRESET_THROUGHPUT,
    PRESETS,
};

struct objective {
    double throughput_weight;
    double delay_weight;
    double pause_weight;
    double floor; /* the share of the start's throughput below which a loss costs far more */
};

extern const struct objective presets[PRESETS];

/* What a setting gave, in a trial or in the model. */
struct tune_metrics {
    double throughput_bps;
    double delay_ns;    /* how long a byte waits in a queue, on average */
    double queue_bytes; /* the mean of the longest queue */
    double paused;      /* the share of the time for which ports in use paused their peers */
};

/* The change from one set of metrics to another. The first two are logarithms of ratios. */
struct metrics_change {
    double throughput;
    double delay;
    double paused, paused_before;
};

/* `base_ns` is the delay that no setting removes; queueing far below it is not worth removing. */
struct metrics_change metrics_change_between(const struct tune_metrics *start,
                                             const struct tune_metrics *trial, double base_ns);
double score_of(const struct objective *objective, const struct metrics_change *change);

/* Moves `mean` by `share` of the way to `next`. */
void metrics_blend(struct tune_metrics *mean, const struct tune_metrics *next, double share);
