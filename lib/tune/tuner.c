#include "lib/tune/tuner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "lib/tune/cache.h"
#include "lib/tune/estimator.h"
#include "lib/tune/summary.h"

#define WINDOW_BYTES 5000000 /* about one swing of DCQCN, whose timers scale with the speed */
#define MIN_WINDOW (20 * TICKS_PER_MS)
#define MIN_TERM (2 * TICKS_PER_S)
#define MAX_ROLLBACKS_IN_A_ROW 5
#define CHANGED_REFERENCES 2 /* in a row, before a search starts again */
#define CHANGED_RESTS 3

enum tuner_state {
    STATE_WAITING, /* for congestion, on the last good setting */
    STATE_SEARCHING,
    STATE_RESTING,
    STATE_RECALLING, /* a cached setting is on trial */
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
    bool found_no_steps;
    tick_t searched; /* the time of all trials */

    struct journal journal;
    struct study *study; /* the latest */
    bool needs_study;    /* `study` has ended, or there is none */
    struct tune_trial trial;
    struct tune_setting study_good; /* the study's good setting, when last looked at */
    struct tune_cache_entry good;   /* what the switches fall back on */
    unsigned rollbacks, traffic_changes;

    struct tune_cache cache;
    struct tune_cache_entry *recalled; /* in force, or on trial */
    bool has_rested;                   /* on `recalled` */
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
    made->window = options->window == SETTING_AUTO ? MIN_WINDOW : options->window;
    made->needs_study = true;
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
    return MIN_TERM + 2 * tuner->window;
}

static void start_measuring(struct tuner *tuner, enum tuner_state state)
{
    tuner->state = state;
    tuner->estimator = (struct estimator){
        .window = tuner->window,
        .patience = tuner->options.patience,
        .needs_steps = state == STATE_SEARCHING && tuner->options.objective.kind == OBJECTIVE_STEP,
        .usual_bps = tuner->usual_bps};
}

static int try(struct tuner *tuner, const struct tune_setting *setting, struct error *error)
{
    return tuner->ops.try(tuner->ops.context, term_of(tuner), &tuner->sample, setting, error);
}

static int fall_back(struct tuner *tuner, enum tuner_state state, struct error *error)
{
    tuner->waited = 0;
    start_measuring(tuner, state);
    return tuner->ops.revert(tuner->ops.context, error);
}

/*
 * Makes the study's good setting the switches' fallback. A setting from an earlier study stays
 * until this study has found its own, or has ended.
 */
static int follow_study(struct tuner *tuner, bool is_over, struct error *error)
{
    struct study_status status = study_status(tuner->study);
    bool is_new = !settings_equal(status.best, &tuner->good.setting);

    if (is_new && !is_over && settings_equal(status.best, &tuner->study_good))
        return 0;
    tuner->study_good = *status.best;
    if (is_new) {
        int result = try(tuner, status.best, error);

        if (result || (result = tuner->ops.keep(tuner->ops.context, error)))
            return result;
        notify(&tuner->log, "tuning: after %" PRIu64 " trials, the last good setting scores %.1f",
               tuner->journal.total, status.interval.score);
    }
    tuner->good.setting = *status.best;
    tuner->good.start = status.start_measures[0];
    tuner->good.best = status.best_measures[0];
    tuner->good.interval = status.interval;
    return 0;
}

static void rest_on(struct tuner *tuner, struct tune_cache_entry *entry)
{
    tuner->recalled = entry;
    tuner->has_rested = false;
    tuner->traffic_changes = 0;
    start_measuring(tuner, STATE_RESTING);
}

static int finish_study(struct tuner *tuner, struct error *error)
{
    int result = follow_study(tuner, true, error);

    tuner->needs_study = true;
    if (!result)
        result = fall_back(tuner, STATE_DONE, error);
    if (result)
        return result;
    notify(&tuner->log, "tuning: the search has ended, with a score of %.1f",
           tuner->good.interval.score);
    if (tuner->options.continuous) {
        tuner->good.under_best = tuner->good.under_start;
        rest_on(tuner, tune_cache_store(&tuner->cache, &tuner->good));
    } else if (!tuner->good.setting.changed) {
        struct study_status status = study_status(tuner->study);

        explain_start(&status.challenger, &tuner->reason);
    }
    return 0;
}

static int next_trial(struct tuner *tuner, struct error *error)
{
    tuner->trial = (struct tune_trial){.kind = TRIAL_REFERENCE};
    if (!tuner->needs_study && !study_next_trials(tuner->study, &tuner->trial, 1))
        return finish_study(tuner, error);
    start_measuring(tuner, STATE_SEARCHING);
    return try(tuner, &tuner->trial.setting, error);
}

/* A search that is not continuous has only the trials that are left. */
static int open_study(struct tuner *tuner, const struct traffic_kind *kind, struct error *error)
{
    struct tune_options options = tuner->options;
    struct study *study;

    options.trials -= options.continuous ? 0 : tuner->journal.total;
    options.seed += tuner->tunings;

    int result = study_open(&options, &tuner->estimator.sum, tuner->trial.measures, true,
                            &tuner->journal, &study, error);
    if (result)
        return result;
    notify(&tuner->log, "tuning: a search begins, for a fan-in of %.0f QPs", kind->fan_in);
    if (study_status(study).model_warning)
        notify(&tuner->log, "tuning: %s", study_status(study).model_warning);
    study_close(tuner->study);
    tuner->study = study;
    tuner->needs_study = false;
    tuner->study_good = *study_last_good(study);
    tuner->good.under_start = *kind;
    tuner->traffic_changes = 0;
    tuner->tunings++;
    return follow_study(tuner, false, error);
}

static int report(struct tuner *tuner, struct error *error)
{
    const struct tune_trial *trial = &tuner->trial;

    if (trial->kind == TRIAL_REFERENCE && trial->verdict == TRIAL_SCORED) {
        struct traffic_kind kind = traffic_kind_of(&tuner->estimator.sum, trial->measures);
        bool has_trials =
            tuner->options.continuous || tuner->journal.total + 1 < tuner->options.trials;

        tuner->usual_bps = trial->measures[0].throughput_bps;
        tuner->traffic_changes =
            traffic_kinds_match(&kind, &tuner->good.under_start) ? 0 : tuner->traffic_changes + 1;
        if (tuner->needs_study || (tuner->traffic_changes >= CHANGED_REFERENCES && has_trials))
            return open_study(tuner, &kind, error);
    }
    if (tuner->needs_study)
        return 0;

    int result = study_report_trial(tuner->study, trial, error);
    return result ? result : follow_study(tuner, false, error);
}

static int end_trial(struct tuner *tuner, enum trial_status verdict, struct error *error)
{
    tuner->trial.verdict = verdict;
    tuner->trial.measures[0] = estimator_result(&tuner->estimator);

    /* Revert first: switches that did not roll back by themselves still run the trial. */
    int result = verdict == TRIAL_SCORED ? 0 : fall_back(tuner, STATE_WAITING, error);
    if (!result)
        result = report(tuner, error);
    if (result)
        return result;
    if (verdict == TRIAL_ROLLED_BACK) {
        notify(&tuner->log, "tuning: trial %" PRIu64 " dropped or stormed, and was rolled back",
               tuner->journal.total);
        if (++tuner->rollbacks == MAX_ROLLBACKS_IN_A_ROW)
            return error_set(error, EIO, "%d trials in a row dropped or stormed; see `show drops`",
                             MAX_ROLLBACKS_IN_A_ROW);
    } else if (verdict == TRIAL_SCORED && tuner->trial.kind != TRIAL_REFERENCE) {
        tuner->rollbacks = 0;
    }
    return verdict == TRIAL_SCORED ? next_trial(tuner, error) : 0;
}

/* Adds the latest window to the running trial. Once that ends, sets `verdict` and is true. */
static bool trial_has_ended(struct tuner *tuner, enum trial_status *verdict)
{
    const struct tune_sample *sample = &tuner->sample;

    *verdict = sample->lease == LEASE_ABORTED ? TRIAL_ROLLED_BACK : TRIAL_VOID;
    if (sample->lease != LEASE_HELD || sample->disturbed || sample_total(sample).storms)
        return true;

    enum estimator_state state = estimator_add(&tuner->estimator, sample);
    tuner->found_no_steps = state == ESTIMATOR_NO_STEPS;
    if (state == ESTIMATOR_DONE)
        *verdict = TRIAL_SCORED;
    return state != ESTIMATOR_MORE;
}

static int search(struct tuner *tuner, struct error *error)
{
    enum trial_status verdict;

    tuner->searched += tuner->sample.length;
    tuner->trial.drops += sample_total(&tuner->sample).drops;
    if (!trial_has_ended(tuner, &verdict))
        return 0;
    if (tuner->found_no_steps && tuner->needs_study)
        return error_set(
            error, ENOENT,
            "no transfers recur, so there is no step to time; for long steps, raise `patience`");
    if (tuner->trial.kind == TRIAL_REFERENCE && !sample_is_congested(&tuner->estimator.sum))
        verdict = TRIAL_VOID;
    return end_trial(tuner, verdict, error);
}

static tick_t window_for(const struct tune_sample *sample)
{
    tick_t window = MIN_WINDOW;

    for (unsigned i = 0; i < sample->count; i++)
        if (record_is_congested(&sample->records[i], &sample->groups[i]))
            window =
                max_u64(window, pace_ticks(pace_of(sample->groups[i].speed_bps), WINDOW_BYTES));
    return window;
}

/* Waits for drops to stop too, so that one trial's drops do not count against the next. */
static int wait_for_congestion(struct tuner *tuner, struct error *error)
{
    const struct tune_sample *sample = &tuner->sample;
    struct tune_record total = sample_total(sample);

    tuner->waited += sample->length;
    if (!sample_is_congested(sample) || total.storms ||
        (total.drops && tuner->waited < tuner->options.patience))
        return 0;
    if (tuner->needs_study && tuner->options.window == SETTING_AUTO)
        tuner->window = window_for(sample);
    tuner->usual_bps = sample_metrics(sample).throughput_bps;
    return next_trial(tuner, error);
}

static int rest(struct tuner *tuner, struct error *error)
{
    if (estimator_add(&tuner->estimator, &tuner->sample) != ESTIMATOR_DONE)
        return 0;

    struct tune_metrics measure = estimator_result(&tuner->estimator);
    struct traffic_kind kind = traffic_kind_of(&tuner->estimator.sum, &measure);
    bool congested = sample_is_congested(&tuner->estimator.sum);
    start_measuring(tuner, STATE_RESTING);
    if (!congested)
        return 0;
    if (!tuner->has_rested)
        tuner->recalled->under_best = kind;
    tuner->has_rested = true;
    tuner->traffic_changes =
        traffic_kinds_match(&kind, &tuner->recalled->under_best) ? 0 : tuner->traffic_changes + 1;
    if (tuner->traffic_changes < CHANGED_RESTS)
        return 0;

    tuner->recalled = tune_cache_find(&tuner->cache, &kind);
    notify(&tuner->log, "tuning: the traffic has changed, to a kind that is %s",
           tuner->recalled ? "known" : "new");
    tuner->usual_bps = measure.throughput_bps;
    if (!tuner->recalled)
        return fall_back(tuner, STATE_WAITING, error);
    start_measuring(tuner, STATE_RECALLING);
    return try(tuner, &tuner->recalled->setting, error);
}

/* A cached setting runs as a trial, and is kept only if that ends without a rollback. */
static int recall(struct tuner *tuner, struct error *error)
{
    enum trial_status verdict;

    if (!trial_has_ended(tuner, &verdict))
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
    struct error ignored; /* a switch that cannot be reached rolls back by itself */

    APPEND(&tuner->reason, "%s", reason);
    fall_back(tuner, state, &ignored);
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

/* The setting on trial, and the most time that the rest will take. */
static json_t *progress_to_json(const struct tuner *tuner, const struct study_status *status)
{

    tick_t left = tuner->searched / tuner->journal.total * (status->trials_left + 1);

    return json_pack("{ss sI}", "trying", study_describe(tuner->study, &tuner->trial.setting).text,
                     "time_left_ns", (json_int_t)(left / TICKS_PER_NS));
}

json_t *tuner_to_json(const struct tuner *tuner, bool with_history)
{
    struct study_status status = {.journal = &tuner->journal};

    if (tuner->study)
        status = study_status(tuner->study);
    status.options = &tuner->options;
    status.best = &tuner->good.setting;
    status.start_measures[0] = tuner->good.start;
    status.best_measures[0] = tuner->good.best;
    status.interval = tuner->good.interval;

    json_t *all = json_pack("{ss ss? sI}", "state", state_names[tuner->state], "reason",
                            tuner->reason.text[0] ? tuner->reason.text : NULL, "window_ns",
                            (json_int_t)(tuner->window / TICKS_PER_NS));
    if (tuner->state == STATE_SEARCHING && !tuner->needs_study)
        json_object_update_new(all, progress_to_json(tuner, &status));
    if (tuner->options.continuous)
        json_object_update_new(all, json_pack("{sI sI si}", "tunings", (json_int_t)tuner->tunings,
                                              "recalls", (json_int_t)tuner->recalls, "kinds",
                                              tune_cache_count(&tuner->cache)));
    json_object_update_new(all, study_status_to_json(&status, with_history));
    return all;
}
