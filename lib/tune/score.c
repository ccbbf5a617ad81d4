#include "lib/tune/score.h"

#include <math.h>

/* Each 1 % of throughput below the floor costs more than halving the delay gains. */
#define BELOW_FLOOR_WEIGHT 20
#define BELOW_FLOOR_DELAY_WEIGHTS 100

const struct objective presets[PRESETS] = {
    [PRESET_BALANCED] = {1, 0.2, 1.5, 0.985},
    [PRESET_LATENCY] = {1, 0.5, 4, 0.85},
    [PRESET_THROUGHPUT] = {1, 0.002, 0.05, 0.995},
};

struct metrics_change metrics_change_between(const struct tune_metrics *start,
                                             const struct tune_metrics *trial, double base_ns)
{
    return (struct metrics_change){
        .throughput = log((trial->throughput_bps + 1) / (start->throughput_bps + 1)),
        .delay = log((trial->delay_ns + base_ns) / (start->delay_ns + base_ns)),
        .paused = trial->paused,
        .paused_before = start->paused,
    };
}

double score_of(const struct objective *objective, const struct metrics_change *change)
{
    double shortfall = objective->floor > 0 ? log(objective->floor) - change->throughput : 0;
    double price = fmax(BELOW_FLOOR_WEIGHT * objective->throughput_weight,
                        BELOW_FLOOR_DELAY_WEIGHTS * objective->delay_weight);

    return 100 * (objective->throughput_weight * change->throughput -
                  objective->delay_weight * change->delay -
                  objective->pause_weight * (change->paused - change->paused_before) -
                  price * fmax(shortfall, 0));
}

void metrics_blend(struct tune_metrics *mean, const struct tune_metrics *next, double share)
{
    mean->throughput_bps += share * (next->throughput_bps - mean->throughput_bps);
    mean->delay_ns += share * (next->delay_ns - mean->delay_ns);
    mean->queue_bytes += share * (next->queue_bytes - mean->queue_bytes);
    mean->paused += share * (next->paused - mean->paused);
}
