#include "lib/tune/study.h"

#include <stdlib.h>
#include <string.h>

#include "lib/tune/model/agreement.h"
#include "lib/tune/study_state.h"

struct metrics_change study_change(const struct study *study, const struct tune_metrics *start,
                                   const struct tune_metrics *trial)
{
    return metrics_change_between(&study->options.objective, study->options.workloads, start, trial,
                                  study->base_ns);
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
    made->good = NO_ENTRY;
    made->round_trials = ROUND_TRIALS;
    made->planned = made->round = made->round_length = 1;
    made->entries = calloc(options->trials, sizeof(*made->entries));
    made->results = calloc(options->trials + MAX_CHECKS, sizeof(*made->results));
    space_init(&made->space, first_sample, options);
    made->base_ns = made->space.count ? model_base_ns(&made->space.groups[0].link) : 1;
    study_divide_trials(made);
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

const struct tune_setting *study_last_good(const struct study *study)
{
    return study->good == NO_ENTRY ? &study->start : &study->entries[study->good].setting;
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
        .interval = study_interval_of_repeats(study, study->good),
        .challenger = study_interval_of_repeats(
            study, study->good == NO_ENTRY ? study_best_entry(study, has_repeats) : NO_ENTRY),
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
