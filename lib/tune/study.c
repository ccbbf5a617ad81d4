#include "lib/tune/study.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "lib/tune/search.h"

#define NONE UINT32_MAX
#define ROUND_TRIALS 10
#define DRIFTING_ROUND_TRIALS 7
#define TRIALS_PER_FINALIST 20
#define MAX_FINALISTS 8
#define MIN_TRIALS_FOR_FINALS 8
#define NOTABLE_PAUSE 0.002
#define PROOF_DEVIATIONS 2.0 /* of the noise; more while few references tell how much that is */

/* Two references further apart than this saw different loads. Both are logarithms of ratios. */
#define SAME_THROUGHPUT 0.1
#define SAME_DELAY 0.7

/* The result that the GP is given for a rolled-back trial, so that the search avoids its region. */
static const struct metrics_change rollback_penalty = {.throughput = -0.3};

/* A setting that has been tried. */
struct study_entry {
    struct search_point point;
    struct tune_setting setting;
    bool banned;
    unsigned latest_round;
    double paused; /* in its latest trial */
    /* Worked out from its results. */
    unsigned count;
    double sum, squares, estimate;
};

struct study_result {
    uint64_t number;
    unsigned entry, round;
    bool counts;
    struct tune_metrics measure;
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

    struct study_entry *entries;
    struct study_result *results;
    unsigned entry_count, result_count;
    unsigned good; /* an entry, or NONE for the start */
    struct tune_setting start;

    unsigned planned;
    unsigned finals_at, finalists, end; /* counts of trials */
    unsigned round, round_length;
    struct tune_metrics reference, mean_reference;
    unsigned references;
    bool has_reference;
    double jitter;         /* sum of each reference's squared score against the one before */
    unsigned jitter_count; /* of the pairs in that sum: those with a steady load */
};

static struct metrics_change change_from(const struct study *study,
                                         const struct tune_metrics *start,
                                         const struct tune_metrics *trial)
{
    return metrics_change_between(start, trial, study->base_ns);
}

double study_score(const struct study *study, const struct tune_metrics *start,
                   const struct tune_metrics *trial)
{
    struct metrics_change change = change_from(study, start, trial);

    return score_of(&study->options.objective, &change);
}

/* Reserves the last rounds for repeats of the best settings, and under drift a final reference. */
static void divide_trials(struct study *study)
{
    unsigned trials = (unsigned)study->options.trials;
    unsigned rounds = trials < MIN_TRIALS_FOR_FINALS ? 0 : trials < 30 ? 1 : trials < 200 ? 2 : 3;

    study->finalists = (unsigned)min_u64(max_u64(trials / TRIALS_PER_FINALIST, 1), MAX_FINALISTS);
    study->end = trials - (study->drifts && trials > 1);
    study->finals_at = study->end - rounds * (1 + study->finalists);
    if (!study->space.count)
        study->options.trials = study->end = study->finals_at = 1;
}

int study_open(const struct tune_options *options, const struct tune_sample *first_sample,
               const struct tune_metrics *measure, bool drifts, struct journal *journal,
               struct study **study, struct error *error)
{
    struct study *made = calloc(1, sizeof(*made));

    if (!made)
        return error_no_memory(error);
    made->options = *options;
    made->first_sample = *first_sample;
    made->journal = journal;
    made->drifts = drifts;
    made->good = NONE;
    made->planned = made->round = made->round_length = 1;
    made->entries = calloc(options->trials, sizeof(*made->entries));
    made->results = calloc(options->trials, sizeof(*made->results));
    space_init(&made->space, first_sample, &options->hosts, options->compression);
    made->base_ns = made->space.count ? fluid_base_ns(&made->space.groups[0].link) : 1;
    divide_trials(made);
    if (made->space.count)
        search_init(&made->search, &made->space, &made->options, made->finals_at - 1);
    if (options->method == METHOD_ANNEAL)
        made->gp = gp_new(&made->space, &made->options.objective);

    const struct tune_trial first = {
        .round = 1, .measure = *measure, .drops = sample_total(first_sample).drops};
    int result = made->entries && made->results && (made->gp || options->method != METHOD_ANNEAL)
                     ? study_report_trial(made, &first, error)
                     : error_no_memory(error);
    if (result)
        study_close(made);
    else
        *study = made;
    return result;
}

void study_close(struct study *study)
{
    if (!study)
        return;
    free(study->gp);
    free(study->entries);
    free(study->results);
    free(study);
}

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
    gp_clear(study->gp, study->mean_reference.paused);
    for (unsigned i = 0; i < count; i++)
        gp_add(study->gp, &study->entries[listed[i]->entry].setting, &listed[i]->change,
               listed[i]->round);
    gp_fit(study->gp);
    qsort(listed, count, sizeof(listed[0]), by_score);
    return count ? listed[count / 2]->score : 0;
}

/* Updates each entry's statistics. Returns the median score, or 0 without a GP. */
static double update_estimates(struct study *study)
{
    struct study_entry *const end = study->entries + study->entry_count;
    double median = study->gp ? refit(study) : 0;

    for (struct study_entry *entry = study->entries; entry < end; entry++)
        entry->sum = entry->squares = entry->count = 0;
    for (unsigned i = 0; i < study->result_count; i++) {
        const struct study_result *result = &study->results[i];
        struct study_entry *entry = &study->entries[result->entry];

        if (result->counts && !entry->banned) {
            entry->count++;
            entry->sum += result->score;
            entry->squares += result->score * result->score;
        }
    }
    for (struct study_entry *entry = study->entries; entry < end; entry++)
        if (entry->count)
            entry->estimate =
                study->gp ? gp_mean_score(study->gp, &entry->setting) : entry->sum / entry->count;
    return median;
}

/* The entry with the highest estimate among those that pass, or NONE. */
static unsigned best_entry(const struct study *study,
                           bool (*passes)(const struct study *, const struct study_entry *))
{
    unsigned best = NONE;

    for (unsigned i = 0; i < study->entry_count; i++) {
        const struct study_entry *entry = &study->entries[i];

        if (entry->count && (!passes || passes(study, entry)) &&
            (best == NONE || entry->estimate > study->entries[best].estimate))
            best = i;
    }
    return best;
}

static bool is_untried_in_round(const struct study *study, const struct study_entry *entry)
{
    return entry->latest_round != study->round;
}

/* The least gain that counts. The best of many trials can look good on noise alone. */
static double least_gain(const struct study *study, double trials)
{
    double pairs = study->jitter_count;

    return pairs ? PROOF_DEVIATIONS * (1 + 2 / pairs) * sqrt(study->jitter / pairs / trials) : 0;
}

/* Whether the mean score beats the start by more than its standard error, and by least_gain. */
static bool is_proven(const struct study *study, const struct study_entry *entry)
{
    double n = entry->count, mean = entry->sum / n;

    if (entry->count == 1) /* no budget for a repeat; the lab checks it in a fresh run */
        return !study->drifts && study->finals_at == study->end && mean > 0;
    return mean > sqrt(fmax(entry->squares / n - mean * mean, 0) / (n - 1)) &&
           mean > least_gain(study, n);
}

static void choose_last_good(struct study *study)
{
    update_estimates(study);

    unsigned winner = best_entry(study, is_proven);
    for (unsigned i = study->result_count; winner != study->good && i--;) {
        const struct study_result *result = &study->results[i];
        struct tune_trial *row = journal_find(study->journal, result->number);

        if (result->entry == winner && result->counts && row) {
            row->verdict = TRIAL_KEPT;
            break;
        }
    }
    study->good = winner;
}

static void rescore(struct study *study, struct study_result *result,
                    const struct tune_metrics *start)
{
    struct tune_trial *row = journal_find(study->journal, result->number);

    result->change = study->entries[result->entry].banned
                         ? rollback_penalty
                         : change_from(study, start, &result->measure);
    result->score = score_of(&study->options.objective, &result->change);
    if (row) {
        row->change = result->change;
        row->score = result->score;
        if (!result->counts && row->verdict == TRIAL_SCORED)
            row->verdict = TRIAL_VOID;
    }
}

/* Scores the round against the references on both sides of it, or voids it if they disagree. */
static void close_round(struct study *study, const struct tune_trial *next)
{
    struct metrics_change drift = change_from(study, &study->reference, &next->measure);
    bool steady = next->verdict == TRIAL_SCORED && fabs(drift.throughput) < SAME_THROUGHPUT &&
                  fabs(drift.delay) < SAME_DELAY;
    struct tune_metrics between = study->reference;

    if (steady) {
        struct objective plain = study->options.objective;

        plain.floor = 0;
        study->jitter += pow(score_of(&plain, &drift), 2);
        study->jitter_count++;
    }
    metrics_blend(&between, &next->measure, 0.5);
    for (unsigned i = study->result_count; i-- && study->results[i].round + 1 == next->round;) {
        struct study_result *result = &study->results[i];

        result->counts &= steady || study->entries[result->entry].banned;
        rescore(study, result, &between);
    }
}

static void record_reference(struct study *study, const struct tune_trial *trial)
{
    if (study->drifts)
        close_round(study, trial);
    study->reference = trial->measure;
    study->has_reference = trial->verdict == TRIAL_SCORED;
    if (study->has_reference)
        metrics_blend(&study->mean_reference, &trial->measure, 1.0 / ++study->references);
    choose_last_good(study);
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
                                    .measure = trial->measure};
    study->entries[trial->entry].paused = trial->measure.paused;
    if (trial->verdict == TRIAL_ROLLED_BACK) {
        study->entries[trial->entry].banned = true;
        space_exclude(&study->space, &trial->setting);
        if (study->good == trial->entry)
            study->good = NONE;
    }
    /* After a void trial the load has stopped or changed, so a new round must start. */
    study->has_reference &= trial->verdict != TRIAL_VOID;
    rescore(study, result, &study->reference);
    return 0;
}

static bool round_is_over(const struct study *study)
{
    unsigned planned = study->planned;

    if (!study->has_reference || planned == study->end)
        return true;
    if (planned >= study->finals_at)
        return (planned - study->finals_at) % (1 + study->finalists) == 0;
    /* One round serves the whole of a grid, so that its points differ in nothing else. */
    if (!study->drifts && study->options.method == METHOD_GRID)
        return false;
    return study->round_length >= (study->drifts ? DRIFTING_ROUND_TRIALS : ROUND_TRIALS) &&
           planned + 2 < study->finals_at;
}

static unsigned add_entry(struct study *study)
{
    struct study_entry *entry = &study->entries[study->entry_count];
    struct search_view view = {.gp = study->gp,
                               .progress = fmin((double)study->planned / study->finals_at, 1)};

    assert(study->entry_count < study->options.trials);
    if (study->gp) {
        double median = update_estimates(study);
        unsigned best = best_entry(study, NULL);

        if (best != NONE) {
            view.best = &study->entries[best].point;
            view.best_score = study->entries[best].estimate;
            view.best_pauses = study->entries[best].paused > NOTABLE_PAUSE;
            view.spread = fabs(view.best_score - median);
        }
    }
    search_propose(&study->search, &view, &entry->point);
    space_setting(&study->space, &entry->point, &entry->setting);
    return study->entry_count++;
}

/* Chooses an entry to repeat, or NONE. A round first repeats the best, unless that is proven. */
static unsigned choose_repeat(struct study *study)
{
    bool is_final = study->planned >= study->finals_at;

    if (!is_final && study->round_length > 1)
        return NONE;
    update_estimates(study);

    unsigned best = best_entry(study, is_untried_in_round);
    if (is_final || best == NONE)
        return best;
    return best != study->good && study->entries[best].estimate > 0 ? best : NONE;
}

static void plan_one(struct study *study, struct tune_trial *trial)
{
    *trial = (struct tune_trial){.kind = TRIAL_REFERENCE};
    if (round_is_over(study)) {
        study->round++;
        study->round_length = 0;
    } else {
        unsigned again = choose_repeat(study);

        trial->kind = again == NONE ? TRIAL_NEW : TRIAL_REPEAT;
        trial->entry = again == NONE ? add_entry(study) : again;
        trial->setting = study->entries[trial->entry].setting;
        study->entries[trial->entry].latest_round = study->round;
    }
    trial->round = study->round;
    study->round_length++;
    study->planned++;
}

unsigned study_next_trials(struct study *study, struct tune_trial *trials, unsigned most)
{
    unsigned count = 0;

    if (study->planned == study->options.trials) {
        if (!study->drifts)
            choose_last_good(study);
        return 0;
    }
    do
        plan_one(study, &trials[count++]);
    while (count < most && !study->gp && trials[0].kind != TRIAL_REFERENCE &&
           !round_is_over(study));
    return count;
}

const struct tune_setting *study_last_good(const struct study *study)
{
    return study->good == NONE ? &study->start : &study->entries[study->good].setting;
}

struct study_status study_status(const struct study *study)
{
    struct study_status status = {
        .options = &study->options,
        .journal = study->journal,
        .first_sample = &study->first_sample,
        .space = &study->space,
        .best = study_last_good(study),
        .start_measure = study->mean_reference,
        .best_measure = study->mean_reference,
    };
    unsigned count = 0;

    for (unsigned i = 0; i < study->result_count; i++) {
        const struct study_result *result = &study->results[i];

        if (result->entry == study->good && result->counts) {
            metrics_blend(&status.best_measure, &result->measure, 1.0 / ++count);
            status.best_score += (result->score - status.best_score) / count;
        }
    }
    return status;
}
