#include "lib/tune/journal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[] = {"reference", "new", "again"};
static const char *const verdict_names[] = {"scored", "kept", "void", "rolled_back"};

struct tune_trial *journal_add(struct journal *journal, const struct tune_trial *trial)
{
    if (journal->count == JOURNAL_MAX_TRIALS) {
        journal->count /= 2;
        memmove(journal->trials, journal->trials + journal->count, journal->count * sizeof(*trial));
    }
    if (journal->count == journal->capacity) {
        size_t capacity = min_u64(2 * journal->capacity + 64, JOURNAL_MAX_TRIALS);
        struct tune_trial *trials = reallocarray(journal->trials, capacity, sizeof(*trials));

        if (!trials)
            return NULL;
        journal->trials = trials;
        journal->capacity = capacity;
    }

    struct tune_trial *added = &journal->trials[journal->count++];
    *added = *trial;
    added->number = ++journal->total;
    return added;
}

struct tune_trial *journal_find(const struct journal *journal, uint64_t number)
{
    uint64_t age = journal->total - number;

    return age < journal->count ? &journal->trials[journal->count - 1 - age] : NULL;
}

void journal_release(struct journal *journal)
{
    free(journal->trials);
    *journal = (struct journal){0};
}

static json_t *decimal(double value)
{
    return isfinite(value) ? json_real(round(value * 1e4) / 1e4 + 0.0) : json_null();
}

static json_t *measure_to_json(const struct tune_metrics *measure, double score)
{
    return json_pack("{so sI sI sI so}", "score", decimal(score), "throughput_bps",
                     llround(measure->throughput_bps), "queue_bytes", llround(measure->queue_bytes),
                     "delay_ns", llround(measure->delay_ns), "paused", decimal(measure->paused));
}

static json_t *trial_to_json(const struct tune_trial *trial, const struct tune_sample *first_sample)
{
    bool scored = trial->verdict == TRIAL_SCORED || trial->verdict == TRIAL_KEPT;
    json_t *row = json_pack("{sI si ss ss sI}", "trial", (json_int_t)trial->number, "round",
                            trial->round, "kind", kind_names[trial->kind], "verdict",
                            verdict_names[trial->verdict], "drops", (json_int_t)trial->drops);
    json_t *groups = json_object();

    json_object_update_new(row, measure_to_json(&trial->measure, scored ? trial->score : NAN));
    FOR_EACH_BIT (i, trial->setting.changed)
        json_object_set_new(groups, first_sample->groups[i].name.text,
                            watermarks_to_json(&trial->setting.groups[i], json_object()));
    json_object_set_new(row, "watermarks", groups);
    return row;
}

/* The watermarks, with the fluid model's prediction for them if there is a `link`. */
static json_t *marks_to_json(const struct watermarks *marks, const struct fluid_link *link)
{
    json_t *object = watermarks_to_json(marks, json_object());

    if (link) {
        struct tune_metrics model = fluid_predict(link, marks);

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
    const struct fluid_link *link = NULL;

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

json_t *study_status_to_json(const struct study_status *status, bool with_history)
{
    const struct tune_options *options = status->options;
    const struct objective *objective = &options->objective;
    const struct journal *journal = status->journal;
    json_t *groups = json_array(), *history = json_array();
    json_int_t rolled_back = 0, drops = 0;

    for (unsigned i = 0; status->first_sample && i < status->first_sample->count; i++)
        json_array_append_new(groups, group_to_json(status, i, with_history));
    for (const struct tune_trial *trial = journal->trials; trial < journal->trials + journal->count;
         trial++) {
        rolled_back += trial->verdict == TRIAL_ROLLED_BACK;
        drops += (json_int_t)trial->drops;
        if (with_history)
            json_array_append_new(history, trial_to_json(trial, status->first_sample));
    }

    /* jansson's integers are signed, and a seed must come back exactly. */
    json_t *seed = options->seed > INT64_MAX ? json_sprintf("%" PRIu64, options->seed)
                                             : json_integer((json_int_t)options->seed);
    json_t *all =
        json_pack("{si ss ss so ss s{sf sf sf sf} sI sI sI so so so}", "format", TUNE_FORMAT,
                  "version", ROCESW_VERSION, "method", method_names[options->method], "seed", seed,
                  "preset", preset_names[options->preset], "objective", "throughput_weight",
                  objective->throughput_weight, "delay_weight", objective->delay_weight,
                  "pause_weight", objective->pause_weight, "floor", objective->floor, "trials",
                  (json_int_t)journal->total, "rolled_back", rolled_back, "drops", drops, "start",
                  measure_to_json(&status->start_measure, 0), "best",
                  measure_to_json(&status->best_measure, status->best_score), "groups", groups);
    if (with_history)
        json_object_set(all, "history", history);
    json_decref(history);
    return all;
}
