#include "lib/tune/estimator.h"

#include <math.h>

/* In windows. */
#define MIN_SETTLING 2
#define MAX_SETTLING 8
#define MIN_MEASURED 6
#define MAX_MEASURED 12

#define MIN_STEPS 3      /* of each pair of hosts, on average */
#define STEP_PATIENCES 6 /* a step is timed only once a few have shown its bytes */

#define STEADY 0.2       /* the logarithm of a change in the queue from one window to the next */
#define SHORT_BYTES 16e3 /* changes in a queue this short are no trend */
#define SILENT_SHARE 0.25
#define PRECISION 0.005 /* the standard error of throughput that is good enough */

bool sample_is_congested(const struct tune_sample *sample)
{
    for (unsigned i = 0; i < sample->count; i++)
        if (record_is_congested(&sample->records[i], &sample->groups[i]))
            return true;
    return false;
}

/* The queue has settled once its length stops moving in one direction. */
static void settle(struct estimator *estimator, const struct tune_metrics *measure,
                   double window_share)
{
    double level = log(measure->queue_bytes + SHORT_BYTES);
    double trend = estimator->settling > 0 ? level - estimator->last_level : 0;
    bool moving = fabs(trend) > STEADY && trend * estimator->last_trend >= 0;

    estimator->settling += window_share;
    estimator->last_level = level;
    estimator->last_trend = trend;
    estimator->settled = estimator->settling >= (moving ? MAX_SETTLING : MIN_SETTLING) - 0.5;
}

static void accumulate(struct estimator *estimator, const struct tune_sample *sample,
                       const struct tune_metrics *measure, double bytes)
{
    if (!estimator->sum.count) {
        estimator->sum = *sample;
    } else {
        for (unsigned i = 0; i < sample->count; i++)
            record_merge_windows(&estimator->sum.records[i], &sample->records[i]);
    }
    estimator->weight += bytes;
    estimator->squared_weight += bytes * bytes;
    estimator->rate += bytes * measure->throughput_bps;
    estimator->squared_rate += bytes * measure->throughput_bps * measure->throughput_bps;
    estimator->paused += bytes * measure->paused;
}

static bool is_precise(const struct estimator *estimator)
{
    double mean = estimator->rate / estimator->weight;
    double variance = estimator->squared_rate / estimator->weight - mean * mean;

    return variance * estimator->squared_weight / (estimator->weight * estimator->weight) <=
           PRECISION * PRECISION * mean * mean;
}

enum estimator_state estimator_add(struct estimator *estimator, const struct tune_sample *sample)
{
    struct tune_record total = sample_total(sample);
    struct tune_metrics measure = sample_metrics(sample);
    double window_share = fmin((double)total.on / (double)estimator->window, 1);

    estimator->steps += sample->steps;
    estimator->step_time += sample->step_time;
    estimator->stepless = sample->steps ? 0 : estimator->stepless + sample->length;
    if (estimator->needs_steps && estimator->stepless > STEP_PATIENCES * estimator->patience)
        return ESTIMATOR_NO_STEPS;

    if (measure.throughput_bps <= SILENT_SHARE * estimator->usual_bps &&
        !sample_is_congested(sample)) {
        estimator->silent += sample->length;
        return estimator->silent > estimator->patience ? ESTIMATOR_IDLE : ESTIMATOR_MORE;
    }
    estimator->silent = 0;
    if (!estimator->settled) {
        settle(estimator, &measure, window_share);
        return ESTIMATOR_MORE;
    }
    accumulate(estimator, sample, &measure, (double)total.bytes + 1);
    estimator->measured += window_share;
    if (estimator->needs_steps)
        return estimator->steps >= MIN_STEPS * max_u64(sample->timed_pairs, 1) ? ESTIMATOR_DONE
                                                                               : ESTIMATOR_MORE;
    return estimator->measured >= (is_precise(estimator) ? MIN_MEASURED : MAX_MEASURED) - 0.5
               ? ESTIMATOR_DONE
               : ESTIMATOR_MORE;
}

struct tune_metrics estimator_result(const struct estimator *estimator)
{
    struct tune_record total = sample_total(&estimator->sum);
    struct tune_metrics measure = record_metrics(&total);

    if (estimator->steps)
        measure.step_ns = (double)estimator->step_time / (double)estimator->steps / TICKS_PER_NS;
    if (estimator->weight > 0) {
        measure.throughput_bps = estimator->rate / estimator->weight;
        measure.paused = estimator->paused / estimator->weight;
    }
    return measure;
}
