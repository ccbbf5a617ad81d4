/* A study's private state, which study.c, study_plan.c and study_judge.c share. */
#pragma once

#include "lib/tune/search/search.h"
#include "lib/tune/study.h"

#define NO_ENTRY UINT32_MAX
#define MAX_CHECKS 32 /* results that study_reject may add */

#define ROUND_TRIALS 7
#define STEADY_ROUND_TRIALS 14 /* in the lab, where the seed makes little difference */
#define VARIED_ROUND_TRIALS 4  /* where it makes much, or live traffic is noisy */

/* A setting that has been tried. */
struct study_entry {
    struct search_point point;
    struct tune_setting setting;
    bool banned;   /* it was rolled back */
    bool rejected; /* by the caller */
    unsigned latest_round;
    double paused; /* in its latest trial */
    /* Worked out from its results. */
    unsigned count;
    double sum, estimate;
};

struct study_result {
    uint64_t number;
    unsigned entry, round;
    bool counts, is_repeat;
    struct tune_metrics measures[TUNE_MAX_WORKLOADS];
    struct metrics_change change;
    double score;
};

struct study {
    struct tune_options options;
    struct tune_sample first_sample;
    struct search_space space;
    struct tune_search search;
    struct gp_model *gp; /* for annealing alone */
    struct journal *journal;
    bool drifts;
    double base_ns;
    struct error model_warning;

    struct study_entry *entries;
    struct study_result *results;
    unsigned entry_count, result_count;
    unsigned good; /* an entry, or NO_ENTRY for the start */
    struct tune_setting start;

    unsigned planned;
    unsigned finals_at, finalists, end, last; /* counts of trials */
    unsigned least_repeats;                   /* that prove a setting */
    bool stopped_early, is_over;
    unsigned round, round_length, round_trials;
    struct tune_metrics reference[TUNE_MAX_WORKLOADS], mean_reference[TUNE_MAX_WORKLOADS];
    unsigned references;
    bool has_reference;
    struct score_noise noise; /* from references that followed each other under a steady load */
};

/* Reserves the last rounds for repeats of the best settings, and under drift a final reference. */
void study_divide_trials(struct study *study);

/* Updates each entry's statistics. Returns the median score, or 0 without a GP. */
double study_update_estimates(struct study *study);

/* The entry with the highest estimate among those that pass, or NO_ENTRY. Null passes all. */
unsigned study_best_entry(const struct study *study,
                          bool (*passes)(const struct study *, const struct study_entry *));

/* The trial that found a setting is left out, since the best of many looks good on noise alone. */
struct score_interval study_interval_of_repeats(const struct study *study, unsigned entry);

void study_choose_last_good(struct study *study);
