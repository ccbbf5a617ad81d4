#include "lib/tune/score.h"

#include <math.h>

/* Each 1 % past a limit costs more than halving the delay gains. */
#define PAST_LIMIT_WEIGHT 20
#define PAST_LIMIT_DELAY_WEIGHTS 100
#define SHORT_QUEUE_BYTES 1000 /* added to both sides of a ratio of queues */

struct objective objective_defaults(enum objective_kind kind, enum preset preset)
{
    static const struct objective presets[PRESETS] = {
        [PRESET_BALANCED] = {1, 0.2, 1.5, 0.5, 0.985},
        [PRESET_LATENCY] = {1, 0.5, 4, 1, 0.85},
        [PRESET_THROUGHPUT] = {1, 0.002, 0.05, 0.05, 0.995},
    };

    if (kind == OBJECTIVE_QUEUE)
        return presets[preset];
    /* The time decides. The weights only choose among settings that give the same time. */
    return (struct objective){0, 0.002, 0.005, 0.005, presets[preset].floor, .kind = kind};
}

static double time_of(const struct objective *objective, const struct tune_metrics *measure)
{
    return objective->kind == OBJECTIVE_STEP   ? measure->step_ns
           : objective->kind == OBJECTIVE_TAIL ? measure->tail
                                               : 0;
}

static double pause_cost(const struct objective *objective, const struct tune_metrics *measure)
{
    return objective->pause_weight * measure->paused +
           objective->bystander_weight * measure->bystanders_paused;
}

struct metrics_change metrics_change_between(const struct objective *objective, unsigned workloads,
                                             const struct tune_metrics *start,
                                             const struct tune_metrics *trial, double base_ns)
{
    struct metrics_change change = {.workloads = workloads};

    for (unsigned i = 0; i < workloads; i++, start++, trial++) {
        double *terms = change.terms[i];
        double before = time_of(objective, start), after = time_of(objective, trial);

        terms[TERM_THROUGHPUT] = log((trial->throughput_bps + 1) / (start->throughput_bps + 1));
        terms[TERM_DELAY] = log((trial->delay_ns + base_ns) / (start->delay_ns + base_ns));
        terms[TERM_QUEUE] = log((trial->queue_bytes + SHORT_QUEUE_BYTES) /
                                (start->queue_bytes + SHORT_QUEUE_BYTES));
        terms[TERM_TIME] = before > 0 && after > 0 ? log(after / before) : 0;
        terms[TERM_PAUSE_COST] = pause_cost(objective, trial);
        terms[TERM_START_PAUSE_COST] = pause_cost(objective, start);
    }
    return change;
}

double gain_of(const struct objective *objective, const struct metrics_change *change)
{
    double sum = 0;

    for (unsigned i = 0; i < change->workloads; i++) {
        const double *terms = change->terms[i];

        sum += objective->throughput_weight * terms[TERM_THROUGHPUT] -
               objective->delay_weight * terms[TERM_DELAY] - terms[TERM_TIME] -
               (terms[TERM_PAUSE_COST] - terms[TERM_START_PAUSE_COST]);
    }
    return 100 * sum / change->workloads;
}

static double past_limits(const struct objective *objective, const double terms[TERMS])
{
    double shortfall = objective->floor > 0 ? log(objective->floor) - terms[TERM_THROUGHPUT] : 0;
    double excess =
        objective->queue_limit > 0 ? terms[TERM_QUEUE] - log(objective->queue_limit) : 0;

    return fmax(shortfall, 0) + fmax(excess, 0);
}

double score_of(const struct objective *objective, const struct metrics_change *change)
{
    double weight = objective->throughput_weight + (objective->kind != OBJECTIVE_QUEUE);
    double price =
        fmax(PAST_LIMIT_WEIGHT * weight, PAST_LIMIT_DELAY_WEIGHTS * objective->delay_weight);
    double score = gain_of(objective, change);

    for (unsigned i = 0; i < change->workloads; i++)
        score -= 100 * price * past_limits(objective, change->terms[i]);
    return score;
}

int first_past_limit(const struct objective *objective, const struct metrics_change *change)
{
    for (unsigned i = 0; i < change->workloads; i++)
        if (past_limits(objective, change->terms[i]) > 0)
            return (int)i;
    return -1;
}

void metrics_blend(struct tune_metrics *mean, const struct tune_metrics *next, double share)
{
    mean->throughput_bps += share * (next->throughput_bps - mean->throughput_bps);
    mean->delay_ns += share * (next->delay_ns - mean->delay_ns);
    mean->queue_bytes += share * (next->queue_bytes - mean->queue_bytes);
    mean->paused += share * (next->paused - mean->paused);
    mean->bystanders_paused += share * (next->bystanders_paused - mean->bystanders_paused);
    mean->step_ns += share * (next->step_ns - mean->step_ns);
    mean->tail += share * (next->tail - mean->tail);
}

void change_blend(struct metrics_change *mean, const struct metrics_change *next, double share)
{
    mean->workloads = next->workloads;
    for (unsigned i = 0; i < next->workloads; i++)
        for (unsigned term = 0; term < TERMS; term++)
            mean->terms[i][term] += share * (next->terms[i][term] - mean->terms[i][term]);
}

struct tune_metrics metrics_mean(const struct tune_metrics *each, unsigned count)
{
    struct tune_metrics mean = {0};
    double step_ns = 0, with_steps = 0;

    for (unsigned i = 0; i < count; i++) {
        metrics_blend(&mean, &each[i], 1.0 / (i + 1));
        step_ns += each[i].step_ns;
        with_steps += each[i].step_ns > 0;
    }
    mean.step_ns = step_ns / fmax(with_steps, 1);
    return mean;
}
