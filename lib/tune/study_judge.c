/* Scores the trials that a study is told of, and decides which setting they have proved. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tune/study_state.h"

#define VARIED_THROUGHPUT 0.015 /* a reference's distance from the mean of those before it */
#define VARIED_SCORE 1.0        /* on a live switch, the standard deviation of a trial's score */
#define MAX_REPEATS 32          /* of one setting that count, the latest */

/* The share of a score that its interval must exceed, since several settings get a chance. */
#define SURE_SHARE 0.25

/* Two references further apart than this saw different loads. All are logarithms of ratios. */
#define SAME_THROUGHPUT 0.1
#define SAME_DELAY 0.7
#define SAME_STEP 0.2

/* The GP is told that a rolled-back trial lost so much, so that the search avoids its region. */
#define ROLLBACK_THROUGHPUT (-0.3)

/* A trial against the mean of two references varies by this share of what the two do. */
#define TRIAL_VARIANCE_SHARE 0.75

static int by_score(const void *left, const void *right)
{
    const struct study_result *a = *(const struct study_result *const *)left;
    const struct study_result *b = *(const struct study_result *const *)right;

    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return a < b ? -1 : 1;
}

/*
 * Refits the GP to the latest results and, if not all fit, the best of the rest. Returns their
 * median score.
 */
static double refit(struct study *study)
{
    const struct study_result *listed[2 * GP_MAX_TRIALS];
    unsigned count = 0, recent = GP_MAX_TRIALS / 2;

    for (unsigned i = study->result_count; i--;) {
        if (!study->results[i].counts)
            continue;
        if (count == ARRAY_SIZE(listed)) {
            qsort(listed + recent, count - recent, sizeof(listed[0]), by_score);
            count = GP_MAX_TRIALS;
        }
        listed[count++] = &study->results[i];
    }
    if (count > GP_MAX_TRIALS) {
        qsort(listed + recent, count - recent, sizeof(listed[0]), by_score);
        count = GP_MAX_TRIALS;
    }
    struct metrics_change none = study_change(study, study->mean_reference, study->mean_reference);
    gp_clear(study->gp, &none);
    for (unsigned i = 0; i < count; i++)
        gp_add(study->gp, &study->entries[listed[i]->entry].setting, &listed[i]->change,
               listed[i]->round);
    gp_fit(study->gp);
    qsort(listed, count, sizeof(listed[0]), by_score);
    return count ? listed[count / 2]->score : 0;
}

double study_update_estimates(struct study *study)
{
    struct study_entry *const end = study->entries + study->entry_count;
    double median = study->gp ? refit(study) : 0;

    for (struct study_entry *entry = study->entries; entry < end; entry++)
        entry->sum = entry->count = 0;
    for (unsigned i = 0; i < study->result_count; i++) {
        const struct study_result *result = &study->results[i];
        struct study_entry *entry = &study->entries[result->entry];

        if (result->counts && !entry->banned) {
            entry->count++;
            entry->sum += result->score;
        }
    }
    for (struct study_entry *entry = study->entries; entry < end; entry++)
        if (entry->count)
            entry->estimate =
                study->gp ? gp_mean_score(study->gp, &entry->setting) : entry->sum / entry->count;
    return median;
}

unsigned study_best_entry(const struct study *study,
                          bool (*passes)(const struct study *, const struct study_entry *))
{
    unsigned best = NO_ENTRY;

    for (unsigned i = 0; i < study->entry_count; i++) {
        const struct study_entry *entry = &study->entries[i];

        if (entry->count && (!passes || passes(study, entry)) &&
            (best == NO_ENTRY || entry->estimate > study->entries[best].estimate))
            best = i;
    }
    return best;
}

struct score_interval study_interval_of_repeats(const struct study *study, unsigned entry)
{
    struct metrics_change repeats[MAX_REPEATS];
    unsigned count = 0;

    for (unsigned i = study->result_count; i-- && count < MAX_REPEATS;) {
        const struct study_result *result = &study->results[i];

        if (result->entry == entry && result->counts && result->is_repeat)
            repeats[count++] = result->change;
    }
    return count ? interval_of(&study->options.objective, repeats, count, study->noise,
                               study->drifts ? CONFIDENCE_99 : CONFIDENCE_95)
                 : interval_none();
}

static bool is_proven(const struct study *study, const struct study_entry *entry)
{
    if (!study->drifts)
        return !entry->rejected && (study->is_over ? entry->estimate > 0 || entry->sum > 0
                                                   : entry->count > 1 && entry->sum > 0);

    struct score_interval interval =
        study_interval_of_repeats(study, (unsigned)(entry - study->entries));
    return interval.repeats >= study->least_repeats && interval.low > SURE_SHARE * interval.score &&
           interval_shows_gain(&interval);
}

void study_choose_last_good(struct study *study)
{
    study_update_estimates(study);

    unsigned winner = study_best_entry(study, is_proven);
    for (unsigned i = study->result_count; winner != study->good && i--;) {
        const struct study_result *result = &study->results[i];
        struct tune_trial *row = journal_find(study->journal, result->number);

        if (result->entry == winner && result->counts && row) {
            row->verdict = TRIAL_KEPT;
            break;
        }
        /* The lab never runs on its last good setting, so its last mark is the winner's. */
        if (row && row->verdict == TRIAL_KEPT && !study->drifts)
            row->verdict = TRIAL_SCORED;
    }
    study->good = winner;
}

void study_reject(struct study *study, const struct metrics_change *checks, unsigned count)
{
    assert(study->good != NO_ENTRY);
    for (unsigned i = 0; i < count && study->result_count < study->options.trials + MAX_CHECKS; i++)
        study->results[study->result_count++] =
            (struct study_result){.entry = study->good,
                                  .round = ++study->round,
                                  .counts = true,
                                  .change = checks[i],
                                  .score = score_of(&study->options.objective, &checks[i])};
    study->entries[study->good].rejected = true;
    study_choose_last_good(study);
}

static void rescore(struct study *study, struct study_result *result,
                    const struct tune_metrics *start)
{
    struct tune_trial *row = journal_find(study->journal, result->number);
    bool banned = study->entries[result->entry].banned;

    result->change = study_change(study, start, banned ? start : result->measures);
    for (unsigned i = 0; banned && i < result->change.workloads; i++)
        result->change.terms[i][TERM_THROUGHPUT] = ROLLBACK_THROUGHPUT;
    result->score = score_of(&study->options.objective, &result->change);
    if (row) {
        row->score = result->score;
        if (!result->counts && row->verdict == TRIAL_SCORED)
            row->verdict = TRIAL_VOID;
    }
}

/*
 * Scores the round against the references on both sides of it, or voids it if they disagree. Live
 * traffic is one workload.
 */
static void close_round(struct study *study, const struct tune_trial *next)
{
    struct metrics_change drift = study_change(study, study->reference, next->measures);
    const double *terms = drift.terms[0];
    bool steady = next->verdict == TRIAL_SCORED && fabs(terms[TERM_THROUGHPUT]) < SAME_THROUGHPUT &&
                  fabs(terms[TERM_DELAY]) < SAME_DELAY && fabs(terms[TERM_TIME]) < SAME_STEP;
    struct tune_metrics between = study->reference[0];

    if (steady) {
        study->noise.squares +=
            TRIAL_VARIANCE_SHARE * pow(gain_of(&study->options.objective, &drift), 2);
        study->noise.degrees++;
        /* Shorter rounds give more repeats, and more references to judge the noise by. */
        study->round_trials = sqrt(study->noise.squares / study->noise.degrees) > VARIED_SCORE
                                  ? VARIED_ROUND_TRIALS
                                  : ROUND_TRIALS;
    }
    metrics_blend(&between, next->measures, 0.5);
    for (unsigned i = study->result_count; i-- && study->results[i].round + 1 == next->round;) {
        struct study_result *result = &study->results[i];

        result->counts &= steady || study->entries[result->entry].banned;
        rescore(study, result, &between);
    }
}

/* Where the seed matters, more seeds tell more than more settings do. */
static void choose_round_trials(struct study *study, const struct tune_trial *reference)
{
    struct metrics_change change = study_change(study, study->mean_reference, reference->measures);

    if (study->round_trials != VARIED_ROUND_TRIALS)
        study->round_trials = STEADY_ROUND_TRIALS;
    for (unsigned i = 0; i < change.workloads; i++)
        if (fabs(change.terms[i][TERM_THROUGHPUT]) > VARIED_THROUGHPUT)
            study->round_trials = VARIED_ROUND_TRIALS;
}

static void record_reference(struct study *study, const struct tune_trial *trial)
{
    if (study->drifts)
        close_round(study, trial);
    else if (study->references)
        choose_round_trials(study, trial);
    memcpy(study->reference, trial->measures, sizeof(study->reference));
    study->has_reference = trial->verdict == TRIAL_SCORED;
    study->references += study->has_reference;
    for (unsigned i = 0; study->has_reference && i < study->options.workloads; i++)
        metrics_blend(&study->mean_reference[i], &trial->measures[i], 1.0 / study->references);
    study_choose_last_good(study);
}

int study_report_trial(struct study *study, const struct tune_trial *trial, struct error *error)
{
    const struct tune_trial *row = journal_add(study->journal, trial);

    if (!row)
        return error_no_memory(error);
    if (trial->kind == TRIAL_REFERENCE) {
        record_reference(study, trial);
        return 0;
    }

    assert(trial->entry < study->entry_count && study->result_count < study->options.trials);

    struct study_result *result = &study->results[study->result_count++];
    *result = (struct study_result){.number = row->number,
                                    .entry = trial->entry,
                                    .round = trial->round,
                                    .counts = trial->verdict != TRIAL_VOID,
                                    .is_repeat = trial->kind == TRIAL_REPEAT};
    memcpy(result->measures, trial->measures, sizeof(result->measures));
    study->entries[trial->entry].paused =
        metrics_mean(trial->measures, study->options.workloads).paused;
    if (trial->verdict == TRIAL_ROLLED_BACK) {
        study->entries[trial->entry].banned = true;
        space_exclude(&study->space, &trial->setting);
        if (study->good == trial->entry)
            study->good = NO_ENTRY;
    }
    /* After a void trial the load has stopped or changed, so a new round must start. */
    study->has_reference &= trial->verdict != TRIAL_VOID;
    rescore(study, result, study->reference);
    return 0;
}
