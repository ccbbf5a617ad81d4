/*
 * The log of a tuner's trials, and its result as JSON. Users store that JSON: add keys, and change
 * none. The caller owns the journal, on one thread.
 */
#pragma once

#include "lib/tune/options.h"
#include "lib/tune/space.h"

#define TUNE_FORMAT 1
#define JOURNAL_MAX_TRIALS 10000 /* then the older half is forgotten */

enum trial_kind {
    TRIAL_REFERENCE, /* the start, which the rest of its round is scored against */
    TRIAL_NEW,
    TRIAL_REPEAT,
};

enum trial_status {
    TRIAL_SCORED,
    TRIAL_KEPT,        /* it became the last good setting */
    TRIAL_VOID,        /* the load changed, or the trial was cut short */
    TRIAL_ROLLED_BACK, /* it dropped or stormed, and was rolled back */
};

struct tune_trial {
    uint64_t number; /* from 1 */
    unsigned round;
    unsigned entry; /* the setting's index in the study */
    enum trial_kind kind;
    enum trial_status verdict;
    struct tune_setting setting;
    struct tune_metrics measure;
    uint64_t drops;
    struct metrics_change change;
    double score;
};

/* Starts zeroed. */
struct journal {
    struct tune_trial *trials;
    size_t count, capacity;
    uint64_t total; /* the forgotten included */
};

/* Numbers the trial. Null if memory ran out. */
struct tune_trial *journal_add(struct journal *journal, const struct tune_trial *trial);

/* Null if the trial is too old to be still in the journal. */
struct tune_trial *journal_find(const struct journal *journal, uint64_t number);
void journal_release(struct journal *journal);

/* A study's progress and best result. The pointers are borrowed. */
struct study_status {
    const struct tune_options *options;
    const struct journal *journal;
    const struct tune_sample *first_sample; /* or null */
    const struct search_space *space;       /* or null */
    const struct tune_setting *best;
    struct tune_metrics start_measure, best_measure;
    double best_score;
};

/* Null if memory ran out. */
json_t *study_status_to_json(const struct study_status *status, bool with_history);
