/*
 * The score of a setting, against the setting that tuning started from under the same traffic. The
 * start scores 0. With the presets a point is worth 1 % of throughput, or of the time that the
 * objective names. The functions keep no state.
 */
#pragma once

#include <stdbool.h>

#define TUNE_MAX_WORKLOADS 8 /* that one setting is tuned for */

enum preset {
    PRESET_BALANCED,
    PRESET_LATENCY,
    PRESET_THROUGHPUT,
    PRESETS,
};

enum objective_kind {
    OBJECTIVE_QUEUE, /* short queues at full throughput */
    OBJECTIVE_STEP,  /* jobs' step time */
    OBJECTIVE_TAIL,  /* flows' 99th percentile slowdown */
};

struct objective {
    double throughput_weight;
    double delay_weight;
    double pause_weight;
    double bystander_weight;
    double floor;       /* the share of the start's throughput below which a loss costs far more */
    double queue_limit; /* likewise a multiple of the start's queue; 0 for none */
    unsigned kind;      /* enum objective_kind */
};

struct objective objective_defaults(enum objective_kind kind, enum preset preset);

/* What a setting gave one workload, in a trial or in the model. */
struct tune_metrics {
    double throughput_bps;
    double delay_ns;          /* how long a byte waits in a queue, on average */
    double queue_bytes;       /* the mean of the longest queue */
    double paused;            /* the share of the time for which ports in use paused their peers */
    double bystanders_paused; /* likewise of QPs whose own egress queue is short */
    double step_ns, tail;     /* 0 where there is none */
};

/* The terms of a score. */
enum score_term {
    TERM_THROUGHPUT, /* the first four are logarithms of ratios to the start */
    TERM_DELAY,
    TERM_QUEUE,
    TERM_TIME, /* of a step or the tail */
    TERM_PAUSE_COST,
    TERM_START_PAUSE_COST,
    TERMS,
};

/* The change from the start, for each workload. */
struct metrics_change {
    unsigned workloads;
    double terms[TUNE_MAX_WORKLOADS][TERMS];
};

/*
 * `start` and `trial` have an entry for each workload. `base_ns` is the delay that no setting
 * removes; queueing far below it is not worth removing.
 */
struct metrics_change metrics_change_between(const struct objective *objective, unsigned workloads,
                                             const struct tune_metrics *start,
                                             const struct tune_metrics *trial, double base_ns);

/* The mean gain of the workloads, less what each of them pays for passing a limit. */
double score_of(const struct objective *objective, const struct metrics_change *change);
double gain_of(const struct objective *objective, const struct metrics_change *change);

/* The first workload that is below the floor or over the queue's limit, or -1. */
int first_past_limit(const struct objective *objective, const struct metrics_change *change);

/* These move `mean` by `share` of the way to `next`. */
void metrics_blend(struct tune_metrics *mean, const struct tune_metrics *next, double share);
void change_blend(struct metrics_change *mean, const struct metrics_change *next, double share);

struct tune_metrics metrics_mean(const struct tune_metrics *each, unsigned count);
