#include "lib/tune/tuner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "lib/tune/cache.h"
#include "lib/tune/estimator.h"
#include "lib/tune/study.h"

#define WINDOW_BYTES 5000000 /* about one swing of DCQCN, whose timers scale with the speed */
#define LEAST_WINDOW (20 * TICKS_PER_MS)
#define LEAST_TERM (2 * TICKS_PER_S)
#define MOST_HARMS_IN_A_ROW 5
#define STRANGE_REFERENCES 2 /* in a row, before a search starts again */
#define STRANGE_RESTS 3

enum tuner_state {
    STATE_WAITING, /* for congestion, on the last good setting */
    STATE_SEARCHING,
    STATE_RESTING,
    STATE_RECALLING, /* a remembered setting is on trial */
    STATE_DONE,
    STATE_STOPPED,
    STATE_FAILED,
};

static const char *const state_names[] = {"waiting", "searching", "resting", "recalling",
                                          "done",    "stopped",   "failed"};

struct tuner {
    struct tune_options options;
    struct tuner_ops ops;
    struct notifier log;
    enum tuner_state state;
    struct error reason;
    tick_t due, window, waited;
    double usual_bps;
    struct tune_sample sample; /* the latest */
    struct estimator estimator;

    struct journal journal;
    struct study *study; /* the latest */
    bool is_spent;       /* it is, or there is none */
    struct tune_trial trial;
    struct tune_setting elected;  /* the study's good setting, when last looked at */
    struct tune_cache_entry good; /* what the switches fall back on */
    unsigned harms, strange;

    struct tune_cache cache;
    struct tune_cache_entry *recalled; /* in force, or on trial */
    bool has_rested;                   /* on it */
    uint64_t tunings, recalls;
};

int tuner_new(const struct tune_options *options, const struct tuner_ops *ops,
              const struct notifier *log, struct tuner **tuner, struct error *error)
{
    struct tuner *made = calloc(1, sizeof(*made));

    if (!made)
        return error_no_memory(error);
    made->options = *options;
    made->ops = *ops;
    made->log = *log;
    made->window = options->window == SETTING_AUTO ? LEAST_WINDOW : options->window;
    made->is_spent = true;
    *tuner = made;
    return 0;
}

void tuner_free(struct tuner *tuner)
{
    if (!tuner)
        return;
    study_close(tuner->study);
    journal_release(&tuner->journal);
    free(tuner);
}

bool tuner_is_running(const struct tuner *tuner)
{
    return tuner->state < STATE_DONE;
}

static tick_t term_of(const struct tuner *tuner)
{
    return LEAST_TERM + 2 * tuner->window;
}

static void measure_afresh(struct tuner *tuner, enum tuner_state state)
{
    tuner->state = state;
    tuner->estimator = (struct estimator){.window = tuner->window,
                                          .patience = tuner->options.patience,
                                          .usual_bps = tuner->usual_bps};
}

static int try(struct tuner *tuner, const struct tune_setting *setting, struct error *error)
{
    return tuner->ops.try(tuner->ops.context, term_of(tuner), &tuner->sample, setting, error);
}

static int fall_back(struct tuner *tuner, enum tuner_state state, struct error *error)
{
    tuner->waited = 0;
    measure_afresh(tuner, state);
    return tuner->ops.revert(tuner->ops.context, error);
}

static bool settings_equal(const struct tune_setting *a, const struct tune_setting *b)
{
    FOR_EACH_BIT (i, a->changed & b->changed)
        if (!watermarks_equal(&a->groups[i], &b->groups[i]))
            return false;
    return a->changed == b->changed;
}

/*
 * Has the switches fall back on the study's good setting. One from an earlier study stays
 * until this one has found its own, or has ended.
 */
static int follow_study(struct tuner *tuner, bool is_over, struct error *error)
{
    struct study_status standing = study_status(tuner->study);
    bool is_new = !settings_equal(standing.best, &tuner->good.setting);

    if (is_new && !is_over && settings_equal(standing.best, &tuner->elected))
        return 0;
    tuner->elected = *standing.best;
    if (is_new) {
        int result = try(tuner, standing.best, error);

        if (result || (result = tuner->ops.keep(tuner->ops.context, error)))
            return result;
        notify(&tuner->log, "tuning: after %" PRIu64 " trials, the last good setting scores %.1f",
               tuner->journal.total, standing.best_score);
    }
    tuner->good.setting = *standing.best;
    tuner->good.start = standing.start_measure;
    tuner->good.best = standing.best_measure;
    tuner->good.score = standing.best_score;
    return 0;
}

static void rest_on(struct tuner *tuner, struct tune_cache_entry *entry)
{
    tuner->recalled = entry;
    tuner->has_rested = false;
    tuner->strange = 0;
    measure_afresh(tuner, STATE_RESTING);
}

static int conclude(struct tuner *tuner, struct error *error)
{
    int result = follow_study(tuner, true, error);

    tuner->is_spent = true;
    if (!result)
        result = fall_back(tuner, STATE_DONE, error);
    if (result)
        return result;
    notify(&tuner->log, "tuning: the search has ended, with a score of %.1f", tuner->good.score);
    if (tuner->options.continuous) {
        tuner->good.under_best = tuner->good.under_start;
        rest_on(tuner, tune_cache_store(&tuner->cache, &tuner->good));
    } else if (!tuner->good.setting.changed) {
        APPEND(&tuner->reason, "no setting proved better than the start");
    }
    return 0;
}

static int next_trial(struct tuner *tuner, struct error *error)
{
    tuner->trial = (struct tune_trial){.kind = TRIAL_REFERENCE};
    if (!tuner->is_spent && !study_next_trials(tuner->study, &tuner->trial, 1))
        return conclude(tuner, error);
    measure_afresh(tuner, STATE_SEARCHING);
    return try(tuner, &tuner->trial.setting, error);
}

/* A search that is not continuous has only the trials that are left. */
static int open_study(struct tuner *tuner, const struct traffic_kind *kind, struct error *error)
{
    struct tune_options options = tuner->options;
    struct study *study;

    options.trials -= options.continuous ? 0 : tuner->journal.total;
    options.seed += tuner->tunings;

    int result = study_open(&options, &tuner->estimator.sum, &tuner->trial.measure, true,
                            &tuner->journal, &study, error);
    if (result)
        return result;
    notify(&tuner->log, "tuning: a search begins, for a fan-in of %.0f QPs", kind->fan_in);
    study_close(tuner->study);
    tuner->study = study;
    tuner->is_spent = false;
    tuner->elected = *study_last_good(study);
    tuner->good.under_start = *kind;
    tuner->strange = 0;
    tuner->tunings++;
    return follow_study(tuner, false, error);
}

static int report(struct tuner *tuner, struct error *error)
{
    const struct tune_trial *trial = &tuner->trial;

    if (trial->kind == TRIAL_REFERENCE && trial->verdict == TRIAL_SCORED) {
        struct traffic_kind kind = traffic_kind_of(&tuner->estimator.sum, &trial->measure);
        bool has_trials =
            tuner->options.continuous || tuner->journal.total + 1 < tuner->options.trials;

        tuner->usual_bps = trial->measure.throughput_bps;
        tuner->strange =
            traffic_kinds_match(&kind, &tuner->good.under_start) ? 0 : tuner->strange + 1;
        if (tuner->is_spent || (tuner->strange >= STRANGE_REFERENCES && has_trials))
            return open_study(tuner, &kind, error);
    }
    if (tuner->is_spent)
        return 0;

    int result = study_report_trial(tuner->study, trial, error);
    return result ? result : follow_study(tuner, false, error);
}

static int end_trial(struct tuner *tuner, enum trial_status verdict, struct error *error)
{
    tuner->trial.verdict = verdict;
    tuner->trial.measure = estimator_result(&tuner->estimator);

    /* First, since the switches that did no harm themselves still have the trial. */
    int result = verdict == TRIAL_SCORED ? 0 : fall_back(tuner, STATE_WAITING, error);
    if (!result)
        result = report(tuner, error);
    if (result)
        return result;
    if (verdict == TRIAL_ROLLED_BACK) {
        notify(&tuner->log, "tuning: trial %" PRIu64 " dropped or stormed, and was rolled back",
               tuner->journal.total);
        if (++tuner->harms == MOST_HARMS_IN_A_ROW)
            return error_set(error, EIO, "%d trials in a row dropped or stormed; see `show drops`",
                             MOST_HARMS_IN_A_ROW);
    } else if (verdict == TRIAL_SCORED && tuner->trial.kind != TRIAL_REFERENCE) {
        tuner->harms = 0;
    }
    return verdict == TRIAL_SCORED ? next_trial(tuner, error) : 0;
}

/* Adds the latest window to the trial in force. False while that goes on. */
static bool judge(struct tuner *tuner, enum trial_status *verdict)
{
    const struct tune_sample *sample = &tuner->sample;

    *verdict = sample->lease == LEASE_ABORTED ? TRIAL_ROLLED_BACK : TRIAL_VOID;
    if (sample->lease != LEASE_HELD || sample->disturbed || sample_total(sample).storms)
        return true;

    enum estimator_state reading = estimator_add(&tuner->estimator, sample);
    if (reading == ESTIMATOR_DONE)
        *verdict = TRIAL_SCORED;
    return reading != ESTIMATOR_MORE;
}

static int search(struct tuner *tuner, struct error *error)
{
    enum trial_status verdict;

    tuner->trial.drops += sample_total(&tuner->sample).drops;
    if (!judge(tuner, &verdict))
        return 0;
    if (tuner->trial.kind == TRIAL_REFERENCE && !sample_is_congested(&tuner->estimator.sum))
        verdict = TRIAL_VOID;
    return end_trial(tuner, verdict, error);
}

static tick_t window_for(const struct tune_sample *sample)
{
    tick_t window = LEAST_WINDOW;

    for (unsigned i = 0; i < sample->count; i++)
        if (record_is_congested(&sample->records[i], &sample->groups[i]))
            window =
                max_u64(window, pace_ticks(pace_of(sample->groups[i].speed_bps), WINDOW_BYTES));
    return window;
}

/* The drops of one trial are not to be blamed on the next, so they must have ended. */
static int wait_for_congestion(struct tuner *tuner, struct error *error)
{
    const struct tune_sample *sample = &tuner->sample;
    struct tune_record total = sample_total(sample);

    tuner->waited += sample->length;
    if (!sample_is_congested(sample) || total.storms ||
        (total.drops && tuner->waited < tuner->options.patience))
        return 0;
    if (tuner->is_spent && tuner->options.window == SETTING_AUTO)
        tuner->window = window_for(sample);
    tuner->usual_bps = record_metrics(&total).throughput_bps;
    return next_trial(tuner, error);
}

static int rest(struct tuner *tuner, struct error *error)
{
    if (estimator_add(&tuner->estimator, &tuner->sample) != ESTIMATOR_DONE)
        return 0;

    struct tune_metrics measure = estimator_result(&tuner->estimator);
    struct traffic_kind kind = traffic_kind_of(&tuner->estimator.sum, &measure);
    bool congested = sample_is_congested(&tuner->estimator.sum);
    measure_afresh(tuner, STATE_RESTING);
    if (!congested)
        return 0;
    if (!tuner->has_rested)
        tuner->recalled->under_best = kind;
    tuner->has_rested = true;
    tuner->strange =
        traffic_kinds_match(&kind, &tuner->recalled->under_best) ? 0 : tuner->strange + 1;
    if (tuner->strange < STRANGE_RESTS)
        return 0;

    tuner->recalled = tune_cache_find(&tuner->cache, &kind);
    notify(&tuner->log, "tuning: the traffic has changed, to a kind that is %s",
           tuner->recalled ? "known" : "new");
    tuner->usual_bps = measure.throughput_bps;
    if (!tuner->recalled)
        return fall_back(tuner, STATE_WAITING, error);
    measure_afresh(tuner, STATE_RECALLING);
    return try(tuner, &tuner->recalled->setting, error);
}

/* A remembered setting is a trial like any other until it has done no harm. */
static int recall(struct tuner *tuner, struct error *error)
{
    enum trial_status verdict;

    if (!judge(tuner, &verdict))
        return 0;
    if (verdict != TRIAL_SCORED) {
        if (verdict == TRIAL_ROLLED_BACK)
            tuner->recalled->used_at = 0;
        return fall_back(tuner, STATE_WAITING, error);
    }
    tuner->good = *tuner->recalled;
    tuner->recalls++;
    rest_on(tuner, tuner->recalled);
    return tuner->ops.keep(tuner->ops.context, error);
}

static void end(struct tuner *tuner, enum tuner_state state, const char *reason)
{
    struct error unheard; /* a switch that cannot be reached rolls back by itself */

    APPEND(&tuner->reason, "%s", reason);
    fall_back(tuner, state, &unheard);
    notify(&tuner->log, "tuning has %s: %s", state_names[state], reason);
}

tick_t tuner_poll(struct tuner *tuner, tick_t now)
{
    static int (*const steps[])(struct tuner *, struct error *) = {
        [STATE_WAITING] = wait_for_congestion,
        [STATE_SEARCHING] = search,
        [STATE_RESTING] = rest,
        [STATE_RECALLING] = recall,
    };
    struct error error;

    if (tuner_is_running(tuner) && now >= tuner->due) {
        if (tuner->ops.sample(tuner->ops.context, term_of(tuner), &tuner->sample, &error) ||
            steps[tuner->state](tuner, &error))
            end(tuner, STATE_FAILED, error.text);
        tuner->due = now + tuner->window;
    }
    return tuner_is_running(tuner) ? tuner->due : TICK_NEVER;
}

void tuner_stop(struct tuner *tuner, const char *reason)
{
    if (tuner_is_running(tuner))
        end(tuner, STATE_STOPPED, reason);
}

void tuner_forget(struct tuner *tuner)
{
    tuner->good = (struct tune_cache_entry){.start = tuner->good.start, .best = tuner->good.start};
    tuner->reason.text[0] = '\0';
    APPEND(&tuner->reason, "the start was restored");
}

json_t *tuner_to_json(const struct tuner *tuner, bool with_history)
{
    struct study_status standing = {.journal = &tuner->journal};

    if (tuner->study)
        standing = study_status(tuner->study);
    standing.options = &tuner->options;
    standing.best = &tuner->good.setting;
    standing.start_measure = tuner->good.start;
    standing.best_measure = tuner->good.best;
    standing.best_score = tuner->good.score;

    json_t *all = json_pack("{ss ss? sI sI}", "state", state_names[tuner->state], "reason",
                            tuner->reason.text[0] ? tuner->reason.text : NULL, "budget",
                            (json_int_t)tuner->options.trials, "window_ns",
                            (json_int_t)(tuner->window / TICKS_PER_NS));
    if (tuner->options.continuous)
        json_object_update_new(all, json_pack("{sI sI si}", "tunings", (json_int_t)tuner->tunings,
                                              "recalls", (json_int_t)tuner->recalls, "kinds",
                                              tune_cache_count(&tuner->cache)));
    json_object_update_new(all, study_status_to_json(&standing, with_history));
    return all;
}
