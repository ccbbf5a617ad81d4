/*
 * One search, as a list of trials that the caller carries out and reports on, live or in the lab.
 *
 * Trials come in rounds. Each opens with a reference, a trial of the start, against which the
 * others are scored. In the lab a round has a seed of its own. Live, a round counts only if the
 * next reference agrees with its own. The caller owns the study, on one thread.
 */
#pragma once

#include "lib/tune/interval.h"
#include "lib/tune/journal.h"
#include "lib/tune/search/space.h"

struct study;

/* A study's progress and best result. The pointers are borrowed. */
struct study_status {
    const struct tune_options *options;
    const struct journal *journal;
    const struct tune_sample *first_sample; /* or null */
    const struct search_space *space;       /* or null */
    const char *model_warning;              /* or null */
    const struct tune_setting *best;
    struct tune_metrics start_measures[TUNE_MAX_WORKLOADS], best_measures[TUNE_MAX_WORKLOADS];
    struct score_interval interval;   /* of `best` */
    struct score_interval challenger; /* of the best other setting, while `best` is the start */
    unsigned trials_left;             /* at most */
    bool stopped_early;
};

/*
 * The caller has run the first reference, which gave `first_sample` and each workload's `measures`.
 * With `drifts`, the load can change under a trial. `journal` must outlive the study.
 */
int study_open(const struct tune_options *options, const struct tune_sample *first_sample,
               const struct tune_metrics *measures, bool drifts, struct journal *journal,
               struct study **study, struct error *error);
void study_close(struct study *study);

/* Fills in up to `most` trials that do not depend on one another. 0 once it is over. */
unsigned study_next_trials(struct study *study, struct tune_trial *trials, unsigned most);

/* Reports each trial in order, with its `verdict`, `measures` and `drops` set. 0 or -ENOMEM. */
int study_report_trial(struct study *study, const struct tune_trial *trial, struct error *error);

/*
 * The last good setting, which is the start until another has proved better. With `drifts`, proof
 * is an interval above the start's score, from repeats after the trial that found the setting.
 * Without, the caller checks the result on fresh runs.
 */
const struct tune_setting *study_last_good(const struct study *study);

/*
 * After the last trial: the last good setting has failed that check, with these results. The
 * setting that is the best in their light follows it.
 */
void study_reject(struct study *study, const struct metrics_change *checks, unsigned count);

/* For a line of progress: what the most congested group gets. */
struct watermarks_text study_describe(const struct study *study,
                                      const struct tune_setting *setting);

/* Valid until the next call. */
struct study_status study_status(const struct study *study);

/* From `start` to `trial`, which have an entry for each workload. */
struct metrics_change study_change(const struct study *study, const struct tune_metrics *start,
                                   const struct tune_metrics *trial);
