/*
 * Scores a job's forecasts against the traffic that was counted, and keeps a moving average as the
 * job's trust. The caller owns all state, on one thread.
 */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"

#define MAX_PAIR_COUNTERS 4096 /* host pairs whose traffic can be counted */
#define PAIR_COUNTER_BURSTS 4
#define TRUST_TO_FOLLOW 0.4 /* below this, a job's forecasts change nothing on this switch */

struct prediction {
    uint64_t bytes;
    tick_t announced_at; /* the first time */
    tick_t start;
    tick_t duration; /* never 0 */
};

/* What has passed from one host to another. */
struct pair_counter {
    uint64_t bytes; /* of payload */
    tick_t last_at;
    uint8_t priority;                     /* of the last frame */
    tick_t began_at[PAIR_COUNTER_BURSTS]; /* the latest bursts, in any order; 0 for none */
};

/* How much of a pair's counter has been attributed to forecasts. */
struct accounted_traffic {
    uint64_t bytes;
    tick_t began_at;
};

/* Starts zeroed, and so trusted. */
struct trust_stats {
    uint64_t judged, missed, timed;
    uint64_t forecast_bytes, observed_bytes;
    double error_ticks, lead_ticks; /* summed over the `timed` */
    double distrust;
};

/*
 * When to score a transfer, given its pair's counter as it is now. A late or slow transfer is
 * waited for, within limits.
 */
tick_t trust_score_time(const struct prediction *prediction,
                        const struct accounted_traffic *accounted,
                        const struct pair_counter *counter);

/*
 * Scores one transfer; call it in the order of a pair's starts. With `is_followed`, the pair's next
 * transfer has begun, and any bytes beyond this one's forecast are left for that.
 */
void trust_score_transfer(struct trust_stats *record, const struct prediction *prediction,
                          struct accounted_traffic *accounted, const struct pair_counter *counter,
                          bool is_followed);

static inline double trust_of(const struct trust_stats *record)
{
    return 1 - record->distrust;
}
