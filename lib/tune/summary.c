#include "lib/tune/summary.h"

#include <inttypes.h>
#include <math.h>

#include "lib/text.h"
#include "lib/tune/sonic.h"

static const char *const kind_names[] = {"reference", "new", "again"};
static const char *const verdict_names[] = {"scored", "kept", "void", "rolled_back"};

static json_t *decimal(double value)
{
    return isfinite(value) ? json_real(round(value * 1e4) / 1e4 + 0.0) : json_null();
}

json_t *metrics_to_json(const struct tune_metrics *measure, double score)
{
    json_t *object =
        json_pack("{so sI sI sI so so}", "score", decimal(score), "throughput_bps",
                  llround(measure->throughput_bps), "queue_bytes", llround(measure->queue_bytes),
                  "delay_ns", llround(measure->delay_ns), "paused", decimal(measure->paused),
                  "bystanders_paused", decimal(measure->bystanders_paused));

    if (measure->step_ns > 0)
        json_object_set_new(object, "step_ns", json_integer(llround(measure->step_ns)));
    if (measure->tail > 0)
        json_object_set_new(object, "p99_slowdown", decimal(measure->tail));
    return object;
}

static json_t *interval_to_json(const struct score_interval *interval)
{
    if (!interval->repeats)
        return json_null();
    return json_pack("{so so so si sf}", "score", decimal(interval->score), "low",
                     decimal(interval->low), "high", decimal(interval->high), "repeats",
                     interval->repeats, "confidence", confidence_share(interval->confidence));
}

void explain_start(const struct score_interval *challenger, struct error *reason)
{
    APPEND(reason, "no setting proved better than the start");
    if (!challenger->repeats)
        return;
    APPEND(reason, ": the best scored %.1f in %u repeat%s", challenger->score, challenger->repeats,
           challenger->repeats == 1 ? "" : "s");
    if (challenger->score <= 0)
        return;
    if (challenger->low <= 0)
        APPEND(reason, ", which is within the noise (%.1f to %.1f)", challenger->low,
               challenger->high);
    else if (interval_shows_gain(challenger))
        APPEND(reason, ", too few to tell that from noise");
    else
        APPEND(reason, ", which is too little to be worth a change");
}

static json_t *trial_to_json(const struct tune_trial *trial, const struct study_status *status)
{
    struct tune_metrics mean = metrics_mean(trial->measures, status->options->workloads);
    bool scored = trial->verdict == TRIAL_SCORED || trial->verdict == TRIAL_KEPT;
    json_t *row = json_pack("{sI si ss ss sI}", "trial", (json_int_t)trial->number, "round",
                            trial->round, "kind", kind_names[trial->kind], "verdict",
                            verdict_names[trial->verdict], "drops", (json_int_t)trial->drops);
    json_t *groups = json_object();

    json_object_update_new(row, metrics_to_json(&mean, scored ? trial->score : NAN));
    FOR_EACH_BIT (i, trial->setting.changed)
        json_object_set_new(groups, status->first_sample->groups[i].name.text,
                            watermarks_to_json(&trial->setting.groups[i], json_object()));
    json_object_set_new(row, "watermarks", groups);
    return row;
}

/* The watermarks, with the model's prediction for them if there is a `link`. */
static json_t *marks_to_json(const struct watermarks *marks, const struct model_link *link)
{
    json_t *object = watermarks_to_json(marks, json_object());

    if (link) {
        struct tune_metrics model = model_predict(link, marks, 0);

        json_object_set_new(object, "model_queue_bytes", json_integer(llround(model.queue_bytes)));
        json_object_set_new(object, "model_throughput_bps",
                            json_integer(llround(model.throughput_bps)));
    }
    return object;
}

static json_t *group_to_json(const struct study_status *status, unsigned index, bool in_full)
{
    const struct tune_group *group = &status->first_sample->groups[index];
    const struct tune_record *record = &status->first_sample->records[index];
    const struct watermarks *best =
        status->best->changed >> index & 1 ? &status->best->groups[index] : &group->start;
    const struct model_link *link = NULL;

    for (unsigned i = 0; status->space && i < status->space->count; i++)
        if (status->space->groups[i].index == index)
            link = &status->space->groups[i].link;

    json_t *row = json_pack("{ss sI sb sI sI ss}", "group", group->name.text, "ports",
                            (json_int_t)group->ports, "searched", link != NULL, "qps",
                            llround(record_fan_in(record)), "start_p99_queue_bytes",
                            (json_int_t)(record->bytes ? record_percentile_bytes(record, 0.99) : 0),
                            "set", watermarks_words(best).text);
    if (in_full) {
        json_object_set_new(row, "start", marks_to_json(&group->start, link));
        json_object_set_new(row, "best", marks_to_json(best, link));
    }
    return row;
}

static json_t *objective_to_json(const struct objective *objective)
{
    return json_pack("{ss sf sf sf sf sf sf}", "name", objective_names[objective->kind],
                     "throughput_weight", objective->throughput_weight, "delay_weight",
                     objective->delay_weight, "pause_weight", objective->pause_weight,
                     "bystander_weight", objective->bystander_weight, "floor", objective->floor,
                     "queue_limit", objective->queue_limit);
}

json_t *study_status_to_json(const struct study_status *status, bool in_full)
{
    const struct tune_options *options = status->options;

    const struct journal *journal = status->journal;
    struct tune_metrics start = metrics_mean(status->start_measures, options->workloads);
    struct tune_metrics best = metrics_mean(status->best_measures, options->workloads);
    json_t *groups = json_array(), *history = json_array();
    json_int_t rolled_back = 0, drops = 0;

    for (unsigned i = 0; status->first_sample && i < status->first_sample->count; i++)
        json_array_append_new(groups, group_to_json(status, i, in_full));
    for (const struct tune_trial *trial = journal->trials; trial < journal->trials + journal->count;
         trial++) {
        rolled_back += trial->verdict == TRIAL_ROLLED_BACK;
        drops += (json_int_t)trial->drops;
        if (in_full)
            json_array_append_new(history, trial_to_json(trial, status));
    }

    /* jansson's integers are signed, and a seed must come back exactly. */
    json_t *seed = options->seed > INT64_MAX ? json_sprintf("%" PRIu64, options->seed)
                                             : json_integer((json_int_t)options->seed);
    json_t *all = json_pack(
        "{si ss ss so ss so ss ss? sI sI sb sI sI so so so so so}", "format", TUNE_FORMAT,
        "version", ROCESW_VERSION, "method", method_names[options->method], "seed", seed, "preset",
        preset_names[options->preset], "objective", objective_to_json(&options->objective), "nic",
        options->nic_name.text, "model_warning", status->model_warning, "trials",
        (json_int_t)journal->total, "budget", (json_int_t)options->trials, "stopped_early",
        status->stopped_early, "rolled_back", rolled_back, "drops", drops, "start",
        metrics_to_json(&start, 0), "best", metrics_to_json(&best, status->interval.score),
        "interval", interval_to_json(&status->interval), "challenger",
        interval_to_json(&status->challenger), "groups", groups);
    if (in_full) {
        json_object_set_new(all, "sonic", sonic_tables(status->first_sample, status->best));
        json_object_set(all, "history", history);
    }
    json_decref(history);
    return all;
}
