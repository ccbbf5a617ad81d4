/*
 * One search, as a list of trials that the caller carries out and reports on, live or in the lab.
 *
 * Trials come in rounds. Each opens with a reference, a trial of the start, against which the
 * others are scored. In the lab a round has a seed of its own. Live, a round counts only if the
 * next reference agrees with its own. A setting becomes the good one once it has won in two rounds.
 * The caller owns the study, on one thread.
 */
#pragma once

#include "lib/tune/journal.h"

struct study;

/*
 * The caller has run the first reference, which gave `first_sample` and `measure`. With `drifts`,
 * the load can change under a trial. `journal` must outlive the study.
 */
int study_open(const struct tune_options *options, const struct tune_sample *first_sample,
               const struct tune_metrics *measure, bool drifts, struct journal *journal,
               struct study **study, struct error *error);
void study_close(struct study *study);

/* Fills in up to `most` trials that do not depend on one another. 0 once it is over. */
unsigned study_next_trials(struct study *study, struct tune_trial *trials, unsigned most);

/* Reports each trial in order, with its `verdict`, `measure` and `drops` set. 0 or -ENOMEM. */
int study_report_trial(struct study *study, const struct tune_trial *trial, struct error *error);

/* The last good setting, which is the start until another has proved better. */
const struct tune_setting *study_last_good(const struct study *study);

/* Valid until the next call. */
struct study_status study_status(const struct study *study);

/* Scores `trial` against `start`, with the study's objective. */
double study_score(const struct study *study, const struct tune_metrics *start,
                   const struct tune_metrics *trial);
