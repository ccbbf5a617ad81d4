#include "lib/tune/gp.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_POINTS (GP_MAX_TRIALS + 1)
#define DRAWS 64

/* Throughput is modelled as asinh(change / this): fine near the start, and coarse far from it. */
#define THROUGHPUT_SCALE 0.03

enum response {
    RESPONSE_THROUGHPUT,
    RESPONSE_DELAY,
    RESPONSE_PAUSED,
    RESPONSES,
};

/* An ECN ramp is described by the queue lengths at which it reaches these probabilities. */
static const double ramp_levels[] = {0.005, 0.03, 0.2, 1};
#define LEVELS ARRAY_SIZE(ramp_levels)

/*
 * Each fit picks the likeliest length scales (in octaves) and noise (as a share of the variance).
 */
static const double length_scales[] = {1.5, 3, 6};
static const double noises[] = {0.001, 0.005, 0.025, 0.12, 0.6};

/* A setting in octaves, each group scaled by its weight. */
struct gp_features {
    struct {
        float ramp[LEVELS];
        float pfc[3];
    } groups[TUNE_MAX_GROUPS];
};

/* Squared distances between two settings' features. */
struct distance {
    double ramp, pfc;
};

struct process {
    double values[MAX_POINTS];
    double mean, variance, noise;
    double ramp_length_scale, pfc_length_scale;
    double factor[MAX_POINTS][MAX_POINTS]; /* the covariance's Cholesky factor */
    double whitened[MAX_POINTS];           /* factor^-1 x (values - mean) */
};

struct gp_posterior {
    double mean, stddev, noise; /* the last two are standard deviations */
};

struct gp_model {
    const struct search_space *space;
    const struct objective *objective;
    double paused_before;
    unsigned count;
    unsigned rounds[MAX_POINTS];
    struct gp_features features[MAX_POINTS];
    struct distance distances[MAX_POINTS][MAX_POINTS];
    struct process processes[RESPONSES];
    double draws[DRAWS][RESPONSES];
};

struct gp_model *gp_new(const struct search_space *space, const struct objective *objective)
{
    struct gp_model *gp = calloc(1, sizeof(*gp));
    struct random random = {0};

    if (!gp)
        return NULL;
    gp->space = space;
    gp->objective = objective;
    for (unsigned i = 0; i < DRAWS; i++)
        for (unsigned r = 0; r < RESPONSES; r++)
            gp->draws[i][r] = i % 2 ? -gp->draws[i - 1][r] : random_normal(&random);
    return gp;
}

static void features_of(const struct search_space *space, const struct tune_setting *setting,
                        struct gp_features *features)
{
    for (unsigned i = 0; i < space->count; i++) {
        const struct space_group *group = &space->groups[i];
        const struct watermarks *marks =
            setting->changed >> group->index & 1 ? &setting->groups[group->index] : &group->start;
        double span = (double)(marks->ecn_max_bytes - marks->ecn_min_bytes);
        double frame = (double)group->link.frame_bytes, scale = sqrt(group->weight);
        double offset =
            marks->xon_offset_bytes == SETTING_AUTO ? 2 * frame : (double)marks->xon_offset_bytes;
        double headroom = marks->headroom_bytes == SETTING_AUTO ? 0 : (double)marks->headroom_bytes;

        for (unsigned level = 0; level < LEVELS; level++) {
            double reached = fmin(ramp_levels[level] / fmax(marks->ecn_probability, 1e-9), 1);

            features->groups[i].ramp[level] =
                (float)(scale / 2 *
                        log2(4 * frame + (double)marks->ecn_min_bytes + reached * span));
        }
        features->groups[i].pfc[0] =
            (float)(scale * log2(fluid_pause_bytes(&group->link, marks->alpha)));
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
    struct distance distance = {0};

    for (unsigned i = 0; i < gp->space->count; i++) {
        distance.ramp += squared_gap(a->groups[i].ramp, b->groups[i].ramp, LEVELS);
        distance.pfc +=
            squared_gap(a->groups[i].pfc, b->groups[i].pfc, ARRAY_SIZE(a->groups[i].pfc));
    }
    return distance;
}

/* The Matérn 5/2 kernel. */
static double correlation(const struct process *process, struct distance distance)
{
    double r = sqrt(5 * (distance.ramp / (process->ramp_length_scale * process->ramp_length_scale) +
                         distance.pfc / (process->pfc_length_scale * process->pfc_length_scale)));

    return (1 + r + r * r / 3) * exp(-r);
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
    gp->processes[RESPONSE_THROUGHPUT].values[n] = asinh(change->throughput / THROUGHPUT_SCALE);
    gp->processes[RESPONSE_DELAY].values[n] = change->delay;
    gp->processes[RESPONSE_PAUSED].values[n] = sqrt(change->paused);
}

void gp_clear(struct gp_model *gp, double paused)
{
    gp->count = 0;
    gp->paused_before = paused;
    gp_add(gp, &(struct tune_setting){0}, &(struct metrics_change){.paused = paused}, UINT32_MAX);
}

static double dot(const double *a, const double *b, unsigned count)
{
    double sum = 0;

    for (unsigned i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Fits with the current length scales and noise. Returns the log likelihood, up to a constant. */
static double factorise(const struct gp_model *gp, struct process *process)
{
    double log_determinant = 0;
    unsigned n = gp->count;

    for (unsigned i = 0; i < n; i++) {
        double *row = process->factor[i];

        for (unsigned j = 0; j <= i; j++) {
            double shared = (i == j) + (gp->rounds[i] == gp->rounds[j]) * 0.5;
            double rest = correlation(process, gp->distances[i][j]) + process->noise * shared -
                          dot(row, process->factor[j], j);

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
    size_t choices = ARRAY_SIZE(length_scales) * ARRAY_SIZE(length_scales) * ARRAY_SIZE(noises),
           likeliest = 0;
    double highest = -INFINITY;

    process->mean = 0;
    for (unsigned i = 0; i < gp->count; i++)
        process->mean += process->values[i] / gp->count;
    /* The last pass repeats the likeliest. */
    for (size_t pass = 0; pass <= choices; pass++) {
        size_t choice = pass < choices ? pass : likeliest;

        process->ramp_length_scale = length_scales[choice % ARRAY_SIZE(length_scales)];
        process->pfc_length_scale =
            length_scales[choice / ARRAY_SIZE(length_scales) % ARRAY_SIZE(length_scales)];
        process->noise = noises[choice / ARRAY_SIZE(length_scales) / ARRAY_SIZE(length_scales)];

        double likelihood = factorise(gp, process);
        if (likelihood > highest) {
            highest = likelihood;
            likeliest = choice;
        }
    }
}

void gp_fit(struct gp_model *gp)
{
    assert(gp->count); /* gp_clear adds the start */
    for (unsigned r = 0; r < RESPONSES; r++)
        fit(gp, &gp->processes[r]);
}

static void predict(const struct gp_model *gp, const struct tune_setting *setting,
                    struct gp_posterior posteriors[RESPONSES])
{
    struct distance distances[MAX_POINTS];
    struct gp_features features;
    unsigned n = gp->count;

    features_of(gp->space, setting, &features);
    for (unsigned i = 0; i < n; i++)
        distances[i] = distance_between(gp, &features, &gp->features[i]);
    for (unsigned r = 0; r < RESPONSES; r++) {
        const struct process *process = &gp->processes[r];
        double whitened_covariance[MAX_POINTS];

        for (unsigned i = 0; i < n; i++)
            whitened_covariance[i] = (correlation(process, distances[i]) -
                                      dot(process->factor[i], whitened_covariance, i)) /
                                     process->factor[i][i];
        posteriors[r] = (struct gp_posterior){
            .mean = process->mean + dot(whitened_covariance, process->whitened, n),
            .stddev = sqrt(process->variance *
                           fmax(1 - dot(whitened_covariance, whitened_covariance, n), 0)),
            .noise = sqrt(process->variance * process->noise),
        };
    }
}

static double score_at(const struct gp_model *gp, const double values[RESPONSES])
{
    double root = fmax(values[RESPONSE_PAUSED], 0);
    const struct metrics_change change = {THROUGHPUT_SCALE * sinh(values[RESPONSE_THROUGHPUT]),
                                          values[RESPONSE_DELAY], root * root, gp->paused_before};

    return score_of(gp->objective, &change);
}

/* Includes trial noise: a setting right at the throughput floor falls below it in half its runs. */
double gp_mean_score(const struct gp_model *gp, const struct tune_setting *setting)
{
    struct gp_posterior posteriors[RESPONSES];
    double sum = 0, values[RESPONSES];

    predict(gp, setting, posteriors);
    for (unsigned i = 0; i < DRAWS; i++) {
        for (unsigned r = 0; r < RESPONSES; r++)
            values[r] = posteriors[r].mean +
                        hypot(posteriors[r].stddev, posteriors[r].noise) * gp->draws[i][r];
        sum += score_at(gp, values);
    }
    return sum / DRAWS;
}

double gp_expected_improvement(const struct gp_model *gp, const struct tune_setting *setting,
                               double best, double exploration)
{
    struct gp_posterior posteriors[RESPONSES];
    double sum = 0, highest = -INFINITY, values[RESPONSES];

    predict(gp, setting, posteriors);
    for (unsigned i = 0; i < DRAWS; i++) {
        for (unsigned r = 0; r < RESPONSES; r++)
            values[r] = posteriors[r].mean + exploration * posteriors[r].stddev * gp->draws[i][r];

        /* Allow for trial noise by averaging the scores one standard deviation below and above. */
        values[RESPONSE_THROUGHPUT] -= posteriors[RESPONSE_THROUGHPUT].noise;
        double score = score_at(gp, values) / 2;
        values[RESPONSE_THROUGHPUT] += 2 * posteriors[RESPONSE_THROUGHPUT].noise;
        score += score_at(gp, values) / 2;

        sum += fmax(score - best, 0);
        highest = fmax(highest, score);
    }
    /* Settings with no expected improvement are ranked by how near they come to `best`. */
    return sum > 0 ? sum / DRAWS : highest - best;
}
