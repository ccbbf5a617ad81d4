/*
 * What the trials so far say about settings near them: a Gaussian process for each of throughput,
 * delay and paused time. It learns how noisy trials are, so one lucky trial does not make a best.
 */
#pragma once

#include "lib/tune/space.h"

#define GP_MAX_TRIALS 96

struct gp_model;

/* Both must outlive it. Null if memory ran out; free it with free(). */
struct gp_model *gp_new(const struct search_space *space, const struct objective *objective);

/* Leaves only the start, at which ports paused their peers for this share of the time. */
void gp_clear(struct gp_model *gp, double paused);

/* Trials of one round share the error of their reference. Those past the limit are ignored. */
void gp_add(struct gp_model *gp, const struct tune_setting *setting,
            const struct metrics_change *change, unsigned round);

/* After adding, and before asking. */
void gp_fit(struct gp_model *gp);

/* The mean score that further trials of the setting would get. */
double gp_mean_score(const struct gp_model *gp, const struct tune_setting *setting);

/*
 * By how much it may be expected to beat `best`, counting nothing where it does not. `exploration`
 * scales the surface's doubt.
 */
double gp_expected_improvement(const struct gp_model *gp, const struct tune_setting *setting,
                               double best, double exploration);
