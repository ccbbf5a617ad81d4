#include "lib/tune/study.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tune/model/agreement.h"
#include "lib/tune/search/search.h"

#define NONE UINT32_MAX
#define ROUND_TRIALS 7
#define STEADY_ROUND_TRIALS 14  /* in the lab, where the seed makes little difference */
#define VARIED_ROUND_TRIALS 4   /* where it makes much */
#define VARIED_THROUGHPUT 0.015 /* a reference's distance from the mean of those before it */
#define TRIALS_PER_FINALIST 20
#define MAX_FINALISTS 8
#define MIN_TRIALS_FOR_FINALS 8
#define MAX_REPEATS 32 /* of one setting that count, the latest */
#define MAX_CHECKS 32  /* results that study_reject may add */
#define SURE_SHARE                                                                                 \
    0.25 /* of a score, that its interval must exceed; several settings get a chance */
#define LIKE_SHARE 0.9 /* of the best estimate, above which a setting is as good */
#define NOTABLE_PAUSE 0.002

/* Two references further apart than this saw different loads. All are logarithms of ratios. */
#define SAME_THROUGHPUT 0.1
#define SAME_DELAY 0.7
#define SAME_STEP 0.2

/* The GP is told that a rolled-back trial lost so much, so that the search avoids its region. */
#define ROLLBACK_THROUGHPUT (-0.3)

/* A trial against the mean of two references varies by this share of what the two do. */
#define TRIAL_VARIANCE_SHARE 0.75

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
    unsigned good; /* an entry, or NONE for the start */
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

struct metrics_change study_change(const struct study *study, const struct tune_metrics *start,
                                   const struct tune_metrics *trial)
{
    return metrics_change_between(&study->options.objective, study->options.workloads, start, trial,
                                  study->base_ns);
}

/* Reserves the last rounds for repeats of the best settings, and under drift a final reference. */
static void divide_trials(struct study *study)
{
    unsigned trials = (unsigned)study->options.trials;
    unsigned rounds = trials < MIN_TRIALS_FOR_FINALS         ? 0
                      : trials < (study->drifts ? 16U : 30U) ? 1
                      : trials < 200                         ? 2
                                                             : 3;

    study->finalists = (unsigned)min_u64(
        max_u64(trials / TRIALS_PER_FINALIST, study->drifts || trials < 16 ? 1 : 2), MAX_FINALISTS);
    study->least_repeats = rounds > 1 ? 2 : 1;
    study->last = trials;
    study->end = trials - (study->drifts && trials > 1);
    study->finals_at = study->end - rounds * (1 + study->finalists);
    if (!study->space.count)
        study->last = study->end = study->finals_at = 1;
}

static void bring_finals_forward(struct study *study)
{
    unsigned saved = study->finals_at - study->planned;

    study->finals_at -= saved;
    study->end -= saved;
    study->last -= saved;
    study->stopped_early = true;
}

/* Several workloads' records make no incast that the model could match. */
static void check_model(struct study *study)
{
    const struct tune_options *options = &study->options;
    unsigned lead = study->space.groups[0].index;

    if (options->model && options->workloads == 1)
        model_agrees(&study->first_sample.groups[lead], &study->first_sample.records[lead],
                     &options->hosts, options->nic_name.text, &study->model_warning);
}

int study_open(const struct tune_options *options, const struct tune_sample *first_sample,
               const struct tune_metrics *measures, bool drifts, struct journal *journal,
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
    made->round_trials = ROUND_TRIALS;
    made->planned = made->round = made->round_length = 1;
    made->entries = calloc(options->trials, sizeof(*made->entries));
    made->results = calloc(options->trials + MAX_CHECKS, sizeof(*made->results));
    space_init(&made->space, first_sample, options);
    made->base_ns = made->space.count ? model_base_ns(&made->space.groups[0].link) : 1;
    divide_trials(made);
    if (made->space.count)
        check_model(made);
    if (made->finals_at > 1)
        search_init(&made->search, &made->space, &made->options, made->finals_at - 1);
    if (options->method == METHOD_ANNEAL)
        made->gp = gp_new(&made->space, &made->options.objective, options->workloads);

    struct tune_trial first = {.round = 1, .drops = sample_total(first_sample).drops};
    memcpy(first.measures, measures, options->workloads * sizeof(*measures));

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
    struct metrics_change none = study_change(study, study->mean_reference, study->mean_reference);
    gp_clear(study->gp, &none);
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

/* The trial that found a setting is left out, since the best of many looks good on noise alone. */
static struct score_interval interval_of_repeats(const struct study *study, unsigned entry)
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

    struct score_interval interval = interval_of_repeats(study, (unsigned)(entry - study->entries));
    return interval.repeats >= study->least_repeats && interval.low > SURE_SHARE * interval.score &&
           interval_shows_gain(&interval);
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
        /* The lab never runs on its last good setting, so its last mark is the winner's. */
        if (row && row->verdict == TRIAL_KEPT && !study->drifts)
            row->verdict = TRIAL_SCORED;
    }
    study->good = winner;
}

void study_reject(struct study *study, const struct metrics_change *checks, unsigned count)
{
    assert(study->good != NONE);
    for (unsigned i = 0; i < count && study->result_count < study->options.trials + MAX_CHECKS; i++)
        study->results[study->result_count++] =
            (struct study_result){.entry = study->good,
                                  .round = ++study->round,
                                  .counts = true,
                                  .change = checks[i],
                                  .score = score_of(&study->options.objective, &checks[i])};
    study->entries[study->good].rejected = true;
    choose_last_good(study);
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
                                    .is_repeat = trial->kind == TRIAL_REPEAT};
    memcpy(result->measures, trial->measures, sizeof(result->measures));
    study->entries[trial->entry].paused =
        metrics_mean(trial->measures, study->options.workloads).paused;
    if (trial->verdict == TRIAL_ROLLED_BACK) {
        study->entries[trial->entry].banned = true;
        space_exclude(&study->space, &trial->setting);
        if (study->good == trial->entry)
            study->good = NONE;
    }
    /* After a void trial the load has stopped or changed, so a new round must start. */
    study->has_reference &= trial->verdict != TRIAL_VOID;
    rescore(study, result, study->reference);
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
    return study->round_length >= study->round_trials && planned + 2 < study->finals_at;
}

/* The entry with the best mean score. One must have a result. */
static const struct study_entry *best_measured(const struct study *study)
{
    const struct study_entry *best = NULL;

    for (const struct study_entry *entry = study->entries;
         entry < study->entries + study->entry_count; entry++)
        if (entry->count && (!best || entry->sum / entry->count > best->sum / best->count))
            best = entry;
    return best;
}

/* Returns the entry of the next setting to try, which is an old one if that is proposed again. */
static unsigned propose_entry(struct study *study)
{
    struct study_entry *entry = &study->entries[study->entry_count];
    struct search_view view = {.gp = study->gp,
                               .trials_left = (unsigned)sub_floor(study->finals_at, study->planned),
                               .progress = fmin((double)study->planned / study->finals_at, 1)};

    assert(study->entry_count < study->options.trials);
    if (study->gp) {
        double median = update_estimates(study);
        unsigned best = best_entry(study, NULL);

        if (best != NONE) {
            view.best = &study->entries[best].point;
            view.rival = &best_measured(study)->point;
            view.best_score = study->entries[best].estimate;
            view.best_pauses = study->entries[best].paused > NOTABLE_PAUSE;
            view.spread = fabs(view.best_score - median);
        }
    }
    search_propose(&study->search, &view, &entry->point);
    space_setting(&study->space, &entry->point, &entry->setting);
    for (unsigned i = 0; i < study->entry_count; i++)
        if (settings_equal(&study->entries[i].setting, &entry->setting))
            return i;
    return study->entry_count++;
}

static bool has_gained_again(const struct study *study, const struct study_entry *entry)
{
    return is_untried_in_round(study, entry) &&
           interval_of_repeats(study, (unsigned)(entry - study->entries)).score > 0;
}

/* It has gained in a repeat and lacks only another, which could make it the last good setting. */
static bool lacks_a_repeat(const struct study *study, const struct study_entry *entry)
{
    struct score_interval interval = interval_of_repeats(study, (unsigned)(entry - study->entries));

    return has_gained_again(study, entry) && interval.repeats < study->least_repeats &&
           (study->good == NONE || entry->estimate > study->entries[study->good].estimate);
}

/* Repeats that are spread over like settings prove none of them. */
static unsigned nearest_to_proof(const struct study *study, unsigned best)
{
    unsigned repeated = best_entry(study, has_gained_again);

    return repeated != NONE &&
                   study->entries[repeated].estimate > LIKE_SHARE * study->entries[best].estimate
               ? repeated
               : best;
}

/* Chooses an entry to repeat, or NONE. A round first repeats the best, unless that is proven. */
static unsigned choose_repeat(struct study *study)
{
    bool is_final = study->planned >= study->finals_at;

    if (!is_final && study->round_length > 1)
        return NONE;
    update_estimates(study);

    bool is_last_chance = study->planned + study->finalists >= study->end;
    unsigned best = study->drifts && (is_last_chance || (study->good == NONE && !is_final))
                        ? best_entry(study, lacks_a_repeat)
                        : NONE;
    if (best != NONE)
        return best;
    best = best_entry(study, is_untried_in_round);
    if (best == NONE)
        return NONE;
    if (is_final)
        return study->drifts && study->good == NONE ? nearest_to_proof(study, best) : best;
    return best != study->good && study->entries[best].estimate > 0 ? best : NONE;
}

static void plan_one(struct study *study, struct tune_trial *trial)
{
    *trial = (struct tune_trial){.kind = TRIAL_REFERENCE};
    if (study->options.stop_early && study->planned < study->finals_at &&
        search_has_converged(&study->search))
        bring_finals_forward(study);
    if (round_is_over(study)) {
        study->round++;
        study->round_length = 0;
    } else {
        unsigned known = study->entry_count, again = choose_repeat(study);

        trial->entry = again == NONE ? propose_entry(study) : again;
        trial->kind = trial->entry < known ? TRIAL_REPEAT : TRIAL_NEW;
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

    if (study->planned >= study->last) {
        study->is_over = true;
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

struct watermarks_text study_describe(const struct study *study, const struct tune_setting *setting)
{
    return setting->changed ? watermarks_brief(&setting->groups[study->space.groups[0].index])
                            : (struct watermarks_text){"the start"};
}

static bool has_repeats(const struct study *study, const struct study_entry *entry)
{
    (void)study;
    return entry->count > 1;
}

struct study_status study_status(const struct study *study)
{
    struct study_status status = {
        .options = &study->options,
        .journal = study->journal,
        .first_sample = &study->first_sample,
        .space = &study->space,
        .model_warning = study->model_warning.text[0] ? study->model_warning.text : NULL,
        .best = study_last_good(study),
        .interval = interval_of_repeats(study, study->good),
        .challenger =
            interval_of_repeats(study, study->good == NONE ? best_entry(study, has_repeats) : NONE),
        .trials_left = study->last - study->planned,
        .stopped_early = study->stopped_early,
    };
    unsigned count = 0;

    memcpy(status.start_measures, study->mean_reference, sizeof(status.start_measures));
    memcpy(status.best_measures, study->mean_reference, sizeof(status.best_measures));
    for (const struct study_result *result = study->results;
         result < study->results + study->result_count; result++) {
        if (result->entry != study->good || !result->counts || !result->is_repeat)
            continue;
        count++;
        for (unsigned i = 0; i < study->options.workloads; i++)
            metrics_blend(&status.best_measures[i], &result->measures[i], 1.0 / count);
    }
    return status;
}
