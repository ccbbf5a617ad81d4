/*
 * Predicts the score of untried settings from the trials so far, with a Gaussian process (GP) for
 * each term of each workload's score. It fits the trials' noise too, so one lucky trial does
 * not make a best. A study owns the model, on one thread.
 */
#pragma once

#include "lib/tune/search/space.h"

#define GP_MAX_TRIALS 96

struct gp_model;

/* `space` and `objective` must outlive the model. Null if memory ran out; free it with free(). */
struct gp_model *gp_new(const struct search_space *space, const struct objective *objective,
                        unsigned workloads);

/* Removes every trial but the start. `none` is the change from the start to itself. */
void gp_clear(struct gp_model *gp, const struct metrics_change *none);

bool gp_has_tried(const struct gp_model *gp, const struct tune_setting *setting);

/* Trials of one round share the error of their reference. Those past the limit are ignored. */
void gp_add(struct gp_model *gp, const struct tune_setting *setting,
            const struct metrics_change *change, unsigned round);

/* Call after the last gp_add, and before any prediction. */
void gp_fit(struct gp_model *gp);

/* The mean score that further trials of the setting would get. */
double gp_mean_score(const struct gp_model *gp, const struct tune_setting *setting);

/* The expected improvement of `setting` over the score `best`. */
double gp_expected_improvement(const struct gp_model *gp, const struct tune_setting *setting,
                               double best);
