#include "lib/forecast/trust.h"

#include <math.h>

#include "lib/util.h"

#define AVERAGE_TRANSFERS 16 /* the length of the moving average */
#define MAX_SLOWDOWN 8       /* of a transfer that is still flowing */

/* How far off a start may be and still be of use. */
static tick_t tolerance(const struct prediction *prediction)
{
    return max_u64(prediction->duration, sub_floor(prediction->start, prediction->announced_at)) /
           2;
}

tick_t trust_score_time(const struct prediction *prediction,
                        const struct accounted_traffic *accounted,
                        const struct pair_counter *counter)
{
    tick_t end = prediction->start + prediction->duration, quiet = prediction->duration / 4;

    if (counter->bytes - accounted->bytes < prediction->bytes)
        end += min_u64(tolerance(prediction), MAX_SLOWDOWN * prediction->duration);
    return min_u64(max_u64(end, counter->last_at + quiet),
                   end + MAX_SLOWDOWN * prediction->duration);
}

static tick_t distance(tick_t a, tick_t b)
{
    return a > b ? a - b : b - a;
}

/* Of the bursts that no earlier transfer has claimed, the start of the nearest; or 0. */
static tick_t nearest_start(const struct prediction *prediction,
                            const struct accounted_traffic *accounted,
                            const struct pair_counter *counter)
{
    tick_t nearest = 0;

    for (const tick_t *at = counter->began_at; at < counter->began_at + PAIR_COUNTER_BURSTS; at++)
        if (*at > accounted->began_at &&
            (!nearest || distance(*at, prediction->start) < distance(nearest, prediction->start)))
            nearest = *at;
    return nearest;
}

void trust_score_transfer(struct trust_stats *record, const struct prediction *prediction,
                          struct accounted_traffic *accounted, const struct pair_counter *counter,
                          bool is_followed)
{
    uint64_t observed =
        min_u64(counter->bytes - accounted->bytes, is_followed ? prediction->bytes : UINT64_MAX);
    double score =
        (double)min_u64(observed, prediction->bytes) / (double)max_u64(observed, prediction->bytes);
    tick_t began_at = observed ? nearest_start(prediction, accounted, counter) : 0;
    tick_t error = distance(began_at, prediction->start);

    /* Back-to-back transfers merge into one burst, so a transfer may have no visible start. */
    if (began_at && !(is_followed && began_at > prediction->start + prediction->duration)) {
        accounted->began_at = began_at;
        record->timed++;
        record->error_ticks += (double)error;
        record->lead_ticks += (double)sub_floor(began_at, prediction->announced_at);
        score *= fmin(1, (double)(tolerance(prediction) + 1) / (double)(error + 1));
    }
    accounted->bytes += observed;
    record->judged++;
    record->missed += !observed;
    record->forecast_bytes += prediction->bytes;
    record->observed_bytes += observed;
    record->distrust += (1 - score - record->distrust) / AVERAGE_TRANSFERS;
}
