#include "lib/tune/search/gp.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_POINTS (GP_MAX_TRIALS + 1)
#define DRAWS 64
#define MIDDLE_FRAMES 64 /* the queue length at which levels are 0 */
#define TREND_OCTAVES 2.0
#define NOISE_MARGIN 0.6  /* of a trial's deviation; a result is judged by the mean of a few */
#define SAME_SETTING 0.01 /* a squared distance, in octaves */

#define MAX_PROCESSES (TUNE_MAX_WORKLOADS * TERMS)

/* Throughput and time are modelled in steps of this size near their best, and coarser further off.
 */
#define NEAR_BEST 0.03

/* An ECN ramp is described by the queue lengths at which it reaches these probabilities. */
static const double ramp_levels[] = {0.005, 0.03, 0.2, 1};
enum {
    LEVELS = ARRAY_SIZE(ramp_levels)
};

enum hyperparameter {
    RAMP_LENGTH, /* length scales, in octaves */
    PFC_LENGTH,
    NOISE,       /* of a trial, as a share of the variance */
    ROUND_NOISE, /* that a round's trials share through their reference, as a multiple of that */
    HYPERPARAMETERS,
};

/* Each fit picks the likeliest of these. It starts from the second of each. */
#define CHOICES 4
#define FIT_SWEEPS 2
static const double choices[HYPERPARAMETERS][CHOICES] = {
    [RAMP_LENGTH] = {0.75, 3, 1.5, 6},
    [PFC_LENGTH] = {0.75, 3, 1.5, 6},
    [NOISE] = {0.001, 0.008, 0.05, 0.4},
    [ROUND_NOISE] = {0.3, 1, 3, 10},
};

/* A setting in octaves, each group scaled by its weight. */
struct gp_features {
    struct {
        float ramp[LEVELS];
        float pfc[3];
    } groups[TUNE_MAX_GROUPS];
    double marking_level, pause_level; /* the means of the groups' ramps and pause thresholds */
};

/* Squared distances between two settings' features, and the product of their levels. */
struct distance {
    double ramp, pfc, trend;
};

struct process {
    unsigned workload;
    enum score_term term;
    double best; /* of the term so far */
    double values[MAX_POINTS];
    double mean, variance;
    double chosen[HYPERPARAMETERS];
    double factor[MAX_POINTS][MAX_POINTS]; /* the covariance's Cholesky factor */
    double whitened[MAX_POINTS];           /* factor^-1 x (values - mean) */
};

struct gp_posterior {
    double mean, stddev, noise; /* the last two are standard deviations */
};

struct gp_model {
    const struct search_space *space;
    const struct objective *objective;
    struct metrics_change changes[MAX_POINTS]; /* the first is the start's */
    unsigned count;
    unsigned rounds[MAX_POINTS];
    struct gp_features features[MAX_POINTS];
    struct distance distances[MAX_POINTS][MAX_POINTS];
    double draws[DRAWS][MAX_PROCESSES];
    unsigned process_count;
    struct process processes[];
};

struct gp_model *gp_new(const struct search_space *space, const struct objective *objective,
                        unsigned workloads)
{
    const bool is_scored[TERMS] = {
        [TERM_THROUGHPUT] = true,
        [TERM_DELAY] = true,
        [TERM_QUEUE] = objective->queue_limit > 0,
        [TERM_TIME] = objective->kind != OBJECTIVE_QUEUE,
        [TERM_PAUSE_COST] = true,
    };
    struct gp_model *gp = calloc(1, sizeof(*gp) + sizeof(gp->processes[0]) * workloads * TERMS);
    struct random random = {0};

    if (!gp)
        return NULL;
    gp->space = space;
    gp->objective = objective;
    for (unsigned i = 0; i < workloads * TERMS; i++) {
        gp->processes[gp->process_count].workload = i / TERMS;
        gp->processes[gp->process_count].term = i % TERMS;
        gp->process_count += is_scored[i % TERMS];
    }
    for (unsigned i = 0; i < DRAWS; i++)
        for (unsigned p = 0; p < gp->process_count; p++)
            gp->draws[i][p] = i % 2 ? -gp->draws[i - 1][p] : random_normal(&random);
    return gp;
}

/* 1 if a term is the better the larger it is, and else -1. */
static double sign_of(const struct process *process)
{
    return process->term == TERM_THROUGHPUT ? 1 : -1;
}

/* A term on the scale on which it varies evenly. */
static double value_of(const struct process *process, double term)
{
    if (process->term == TERM_PAUSE_COST)
        return sqrt(term);
    if (process->term == TERM_THROUGHPUT || process->term == TERM_TIME)
        return asinh(sign_of(process) * (term - process->best) / NEAR_BEST);
    return term;
}

static double term_of(const struct process *process, double value)
{
    if (process->term == TERM_PAUSE_COST)
        return value > 0 ? value * value : 0;
    if (process->term == TERM_THROUGHPUT || process->term == TERM_TIME)
        return process->best + sign_of(process) * NEAR_BEST * (value < 0 ? sinh(value) : value);
    return value;
}

static void features_of(const struct search_space *space, const struct tune_setting *setting,
                        struct gp_features *features)
{
    features->marking_level = features->pause_level = 0;
    for (unsigned i = 0; i < space->count; i++) {
        const struct space_group *group = &space->groups[i];
        const struct watermarks *marks =
            setting->changed >> group->index & 1 ? &setting->groups[group->index] : &group->start;
        double span = (double)(marks->ecn_max_bytes - marks->ecn_min_bytes);
        double frame = (double)group->link.frame_bytes, scale = sqrt(group->weight);
        double offset =
            marks->xon_offset_bytes == SETTING_AUTO ? 2 * frame : (double)marks->xon_offset_bytes;
        double headroom = marks->headroom_bytes == SETTING_AUTO ? 0 : (double)marks->headroom_bytes;

        double longest = 2 * model_longest_queue_bytes(&group->link, marks->alpha);

        for (unsigned level = 0; level < LEVELS; level++) {
            double reached = fmin(ramp_levels[level] / fmax(marks->ecn_probability, 1e-9), 1);
            double length = marks->ecn ? (double)marks->ecn_min_bytes + reached * span : longest;

            features->groups[i].ramp[level] =
                (float)(scale / 2 * log2(4 * frame + fmin(length, longest)));
            features->marking_level +=
                group->weight *
                log2((4 * frame + fmin(length, longest)) / (MIDDLE_FRAMES * frame)) / LEVELS;
        }
        features->groups[i].pfc[0] =
            (float)(scale * log2(model_pause_bytes(&group->link, marks->alpha)));
        features->pause_level +=
            group->weight *
            log2(model_pause_bytes(&group->link, marks->alpha) / (MIDDLE_FRAMES * frame));
        features->groups[i].pfc[1] = (float)(scale / 8 * log2(frame + offset));
        features->groups[i].pfc[2] = (float)(scale * headroom * (double)group->link.ingress_ports /
                                             ((double)group->link.pool_bytes + headroom));
    }
}

static double squared_gap(const float *a, const float *b, size_t count)
{
    double sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

static struct distance distance_between(const struct gp_model *gp, const struct gp_features *a,
                                        const struct gp_features *b)
{
    struct distance distance = {
        .trend = (a->marking_level * b->marking_level + a->pause_level * b->pause_level) /
                 (TREND_OCTAVES * TREND_OCTAVES)};

    for (unsigned i = 0; i < gp->space->count; i++) {
        distance.ramp += squared_gap(a->groups[i].ramp, b->groups[i].ramp, LEVELS);
        distance.pfc +=
            squared_gap(a->groups[i].pfc, b->groups[i].pfc, ARRAY_SIZE(a->groups[i].pfc));
    }
    return distance;
}

/* The Matérn 5/2 kernel, and a linear one, by which what is bad gets worse further on. */
static double correlation(const struct process *process, struct distance distance)
{
    const double *chosen = process->chosen;
    double r = sqrt(5 * (distance.ramp / (chosen[RAMP_LENGTH] * chosen[RAMP_LENGTH]) +
                         distance.pfc / (chosen[PFC_LENGTH] * chosen[PFC_LENGTH])));

    return (1 + r + r * r / 3) * exp(-r) + distance.trend;
}

void gp_add(struct gp_model *gp, const struct tune_setting *setting,
            const struct metrics_change *change, unsigned round)
{
    unsigned n = gp->count;

    if (n == MAX_POINTS)
        return;
    gp->count++;
    gp->rounds[n] = round;
    features_of(gp->space, setting, &gp->features[n]);
    for (unsigned i = 0; i <= n; i++)
        gp->distances[n][i] = distance_between(gp, &gp->features[n], &gp->features[i]);
    gp->changes[n] = *change;
}

void gp_clear(struct gp_model *gp, const struct metrics_change *none)
{
    gp->count = 0;
    gp_add(gp, &(struct tune_setting){0}, none, UINT32_MAX);
}

bool gp_has_tried(const struct gp_model *gp, const struct tune_setting *setting)
{
    struct gp_features features;

    features_of(gp->space, setting, &features);
    for (unsigned i = 0; i < gp->count; i++) {
        struct distance distance = distance_between(gp, &features, &gp->features[i]);

        if (distance.ramp + distance.pfc < SAME_SETTING)
            return true;
    }
    return false;
}

static double dot(const double *a, const double *b, unsigned count)
{
    double sum = 0;

    for (unsigned i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Fits with the chosen hyperparameters. Returns the log likelihood, up to a constant. */
static double factorise(const struct gp_model *gp, struct process *process)
{
    double log_determinant = 0;
    unsigned n = gp->count;

    for (unsigned i = 0; i < n; i++) {
        double *row = process->factor[i];

        for (unsigned j = 0; j <= i; j++) {
            /* The start's own change is 0, with next to no noise. */
            double shared =
                i ? (i == j) + (gp->rounds[i] == gp->rounds[j]) * process->chosen[ROUND_NOISE]
                  : 0.1;
            double rest = correlation(process, gp->distances[i][j]) +
                          process->chosen[NOISE] * shared - dot(row, process->factor[j], j);

            row[j] = i == j ? sqrt(fmax(rest, 1e-9)) : rest / process->factor[j][j];
        }
        process->whitened[i] =
            (process->values[i] - process->mean - dot(row, process->whitened, i)) / row[i];
        log_determinant += log(row[i]);
    }
    process->variance = dot(process->whitened, process->whitened, n) / n + 1e-9;
    return -log_determinant - n * log(process->variance) / 2;
}

static void fit(const struct gp_model *gp, struct process *process)
{
    process->mean = process->best = 0;
    for (unsigned i = 0; i < gp->count; i++) {
        double term = gp->changes[i].terms[process->workload][process->term];

        if (sign_of(process) * (term - process->best) > 0)
            process->best = term;
    }
    for (unsigned i = 0; i < gp->count; i++) {
        process->values[i] =
            value_of(process, gp->changes[i].terms[process->workload][process->term]);
        process->mean += process->values[i] / gp->count;
    }
    for (unsigned h = 0; h < HYPERPARAMETERS; h++)
        process->chosen[h] = choices[h][1];

    double highest = factorise(gp, process);
    for (unsigned step = 0; step < FIT_SWEEPS * HYPERPARAMETERS * CHOICES; step++) {
        double *chosen = &process->chosen[step / CHOICES % HYPERPARAMETERS], before = *chosen;

        *chosen = choices[step / CHOICES % HYPERPARAMETERS][step % CHOICES];

        double likelihood = *chosen == before ? highest : factorise(gp, process);
        if (likelihood > highest)
            highest = likelihood;
        else
            *chosen = before;
    }
    factorise(gp, process);
}

void gp_fit(struct gp_model *gp)
{
    assert(gp->count); /* gp_clear adds the start */
    for (unsigned r = 0; r < gp->process_count; r++)
        fit(gp, &gp->processes[r]);
}

static void predict(const struct gp_model *gp, const struct tune_setting *setting,
                    struct gp_posterior posteriors[MAX_PROCESSES])
{
    struct distance distances[MAX_POINTS];
    struct gp_features features;
    unsigned n = gp->count;

    features_of(gp->space, setting, &features);

    double own_trend = distance_between(gp, &features, &features).trend;
    for (unsigned i = 0; i < n; i++)
        distances[i] = distance_between(gp, &features, &gp->features[i]);
    for (unsigned r = 0; r < gp->process_count; r++) {
        const struct process *process = &gp->processes[r];
        double whitened_covariance[MAX_POINTS];

        for (unsigned i = 0; i < n; i++)
            whitened_covariance[i] = (correlation(process, distances[i]) -
                                      dot(process->factor[i], whitened_covariance, i)) /
                                     process->factor[i][i];
        posteriors[r] = (struct gp_posterior){
            .mean = process->mean + dot(whitened_covariance, process->whitened, n),
            .stddev =
                sqrt(process->variance *
                     fmax(1 + own_trend - dot(whitened_covariance, whitened_covariance, n), 0)),
            .noise = sqrt(process->variance * process->chosen[NOISE]),
        };
    }
}

/*
 * The score in the nth draw from the posteriors. It allows
 * for trial noise, since a setting right at a limit is past it in half its runs.
 */
static double drawn_score(const struct gp_model *gp, const struct gp_posterior *posteriors,
                          unsigned n)
{
    struct metrics_change change = gp->changes[0];
    double sum = 0;

    for (int side = -1; side <= 1; side += 2) {
        for (unsigned p = 0; p < gp->process_count; p++) {
            const struct process *process = &gp->processes[p];
            bool has_limit = process->term == TERM_THROUGHPUT || process->term == TERM_QUEUE;
            double value = posteriors[p].mean + posteriors[p].stddev * gp->draws[n][p];

            if (side < 0 || has_limit)
                change.terms[process->workload][process->term] =
                    term_of(process, value + has_limit * side * NOISE_MARGIN * posteriors[p].noise);
        }
        sum += score_of(gp->objective, &change);
    }
    return sum / 2;
}

double gp_mean_score(const struct gp_model *gp, const struct tune_setting *setting)
{
    struct gp_posterior posteriors[MAX_PROCESSES];
    double sum = 0;

    predict(gp, setting, posteriors);
    for (unsigned i = 0; i < DRAWS; i++)
        sum += drawn_score(gp, posteriors, i);
    return sum / DRAWS;
}

double gp_expected_improvement(const struct gp_model *gp, const struct tune_setting *setting,
                               double best)
{
    struct gp_posterior posteriors[MAX_PROCESSES];
    double sum = 0, highest = -INFINITY;

    predict(gp, setting, posteriors);
    for (unsigned i = 0; i < DRAWS; i++) {
        double score = drawn_score(gp, posteriors, i);

        sum += fmax(score - best, 0);
        highest = fmax(highest, score);
    }
    /* Settings with no expected improvement are ranked by how near they come to `best`. */
    return sum > 0 ? sum / DRAWS : highest - best;
}
