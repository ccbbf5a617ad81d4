/* Chooses a study's next trials: a reference, a new setting, or a repeat. */
#include <assert.h>
#include <math.h>

#include "lib/tune/study_state.h"

#define TRIALS_PER_FINALIST 20
#define MAX_FINALISTS 8
#define MIN_TRIALS_FOR_FINALS 8
#define LIKE_SHARE 0.9 /* of the best estimate, above which a setting is as good */
#define NOTABLE_PAUSE 0.002

void study_divide_trials(struct study *study)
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

static bool is_untried_in_round(const struct study *study, const struct study_entry *entry)
{
    return entry->latest_round != study->round;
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
        double median = study_update_estimates(study);
        unsigned best = study_best_entry(study, NULL);

        if (best != NO_ENTRY) {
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
           study_interval_of_repeats(study, (unsigned)(entry - study->entries)).score > 0;
}

/* It has gained in a repeat and lacks only another, which could make it the last good setting. */
static bool lacks_a_repeat(const struct study *study, const struct study_entry *entry)
{
    struct score_interval interval =
        study_interval_of_repeats(study, (unsigned)(entry - study->entries));

    return is_untried_in_round(study, entry) && interval.score > 0 &&
           interval.repeats < study->least_repeats &&
           (study->good == NO_ENTRY || entry->estimate > study->entries[study->good].estimate);
}

/* Repeats that are spread over like settings prove none of them. */
static unsigned nearest_to_proof(const struct study *study, unsigned best)
{
    unsigned repeated = study_best_entry(study, has_gained_again);

    return repeated != NO_ENTRY &&
                   study->entries[repeated].estimate > LIKE_SHARE * study->entries[best].estimate
               ? repeated
               : best;
}

/* An entry to repeat, or NO_ENTRY. A round first repeats the best, unless that is proven. */
static unsigned choose_repeat(struct study *study)
{
    bool is_final = study->planned >= study->finals_at;

    if (!is_final && study->round_length > 1)
        return NO_ENTRY;
    study_update_estimates(study);

    bool is_last_chance = study->planned + study->finalists >= study->end;
    unsigned best = study->drifts && (is_last_chance || (study->good == NO_ENTRY && !is_final))
                        ? study_best_entry(study, lacks_a_repeat)
                        : NO_ENTRY;
    /* A first repeat could prove nothing now, and the last reference may yet undo a proof. */
    if (best == NO_ENTRY && study->drifts && is_last_chance && study->least_repeats > 1)
        best = study_best_entry(study, has_gained_again);
    if (best != NO_ENTRY)
        return best;
    best = study_best_entry(study, is_untried_in_round);
    if (best == NO_ENTRY)
        return NO_ENTRY;
    if (is_final)
        return study->drifts && study->good == NO_ENTRY ? nearest_to_proof(study, best) : best;
    return best != study->good && study->entries[best].estimate > 0 ? best : NO_ENTRY;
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

        trial->entry = again == NO_ENTRY ? propose_entry(study) : again;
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
        study_choose_last_good(study);
        return 0;
    }
    do
        plan_one(study, &trials[count++]);
    while (count < most && !study->gp && trials[0].kind != TRIAL_REFERENCE &&
           !round_is_over(study));
    return count;
}
