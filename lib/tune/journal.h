/* The log of a tuner's trials. The caller owns the journal, on one thread. */
#pragma once

#include "lib/tune/score.h"
#include "lib/tune/watermarks.h"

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
    struct tune_metrics measures[TUNE_MAX_WORKLOADS];
    uint64_t drops;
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
