#include "control/tune/lease.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"

/*
 * `tune suggest` counts the QPs that sent within this time, so that it sees a job between its
 * bursts.
 */
#define QP_ACTIVITY_WINDOW TICKS_PER_S

enum lease_verb {
    VERB_LOOK,
    VERB_BEGIN,
    VERB_SAMPLE,
    VERB_TRY,
    VERB_KEEP,
    VERB_REVERT,
    VERB_END,
    VERB_REPORT,
};

static const char *const verb_names[] = {"look",   "begin", "sample", "try", "keep",
                                         "revert", "end",   "report", NULL};

/* The words of `tune lease`. */
struct lease_request {
    unsigned verb; /* enum lease_verb */
    uint64_t owner;
    tick_t term;
    struct tune_sample names;
    struct tune_setting setting;
    const char *report; /* JSON */
};

#define AT(field) offsetof(struct lease_request, field)

static const struct setting lease_table[] = {
    {"do", SETTING_CHOICE, AT(verb), "look", .choices = verb_names},
    {"owner", SETTING_COUNT, AT(owner), .fallback = "0"},
    {"for", SETTING_TIME, AT(term), "5s", "1ms", .max = "600s"},
    {0},
};

/*
 * The groups, each with the fan-in and the counters of its port with the most QPs. It uses its own
 * sampler, so no tuner's window is affected.
 */
static int sample_groups(const struct tuning *tuning, struct tune_sample *sample,
                         struct error *error)
{
    struct tune_sampler sampler;
    int result = sampler_init(&sampler, &tuning->source, tuning->now, error);

    if (!result) {
        sampler_count_qps(&sampler, tuning->now, QP_ACTIVITY_WINDOW);
        *sample = *sampler.groups;
    }
    for (unsigned i = 0; i < sampler.count && !result; i++) {
        const struct sampled_queue *sampled = &sampler.sampled[i];
        struct tune_record *record = &sample->records[sampled->group];

        if (sampled->qps > record->qps_area) {
            *record = sampled->before;
            record_merge_ports(record, &sampled->seen);
            record->qps_area = sampled->qps;
            record->counted_area = 1;
        }
    }
    sampler_release(&sampler);
    return result;
}

/* KEY=VALUE..., and then a report, or for each group of a trial its name and its watermarks. */
static int parse_lease(const struct command_call *call, struct lease_request *request,
                       struct error *error)
{
    struct watermarks *marks = NULL;
    int result = settings_reset(lease_table, request, error);

    for (size_t i = 0; i < call->argument_count && !result; i++) {
        const char *word = call->arguments[i];
        unsigned group = request->names.count;

        if (request->verb == VERB_REPORT && *word == '{') {
            request->report = word;
        } else if (strchr(word, '=')) {
            result = marks ? assignment_parse(watermark_table, word, marks, error)
                           : assignment_parse(lease_table, word, request, error);
        } else if (group == TUNE_MAX_GROUPS) {
            result = error_set(error, EINVAL, "a trial has at most %d groups", TUNE_MAX_GROUPS);
        } else {
            APPEND(&request->names.groups[group].name, "%s", word);
            request->names.count++;
            request->setting.changed |= UINT64_C(1) << group;
            marks = &request->setting.groups[group];
            result = settings_reset(watermark_table, marks, error);
        }
    }
    if (!result && !request->owner && request->verb != VERB_LOOK)
        result = error_set(error, EINVAL, "a lease needs an owner");
    return result ? -EINVAL : 0;
}

static int keep_report(struct tuning *tuning, const char *text, struct error *error)
{
    json_t *report = text ? json_loads(text, 0, NULL) : NULL;

    if (!report)
        return error_set(error, EINVAL, "a report is one JSON object");
    json_decref(tuning->central_report);
    tuning->central_report = report;
    return 0;
}

/* `request->names` gets the sample, where the verb has one. */
static int serve_lease(struct tuning *tuning, struct lease_request *request,
                       const struct notifier *warnings, struct error *error)
{
    tick_t until = tuning->now + request->term;
    int result = 0;

    if (request->verb == VERB_LOOK)
        return sample_groups(tuning, &request->names, error);
    if (request->verb == VERB_BEGIN) {
        if ((result = tuning_begin(tuning, warnings, error)))
            return result;
        tuning->owner = request->owner;
        tuning->was_central = true;
    }
    if (tuning->owner != request->owner)
        return error_set(error, ECANCELED, "tuning was stopped on %s",
                         sw_config(tuning->source.sw)->name);
    if (request->verb == VERB_REPORT)
        return keep_report(tuning, request->report, error);
    tuning->owned_until = until;
    tune_target_poll(&tuning->target, tuning->now);
    switch (request->verb) {
    case VERB_SAMPLE:
        tune_target_sample(&tuning->target, tuning->now, until, &request->names);
        return 0;
    case VERB_TRY:
        return tuning_try(tuning, &request->names, &request->setting, until, error);
    case VERB_KEEP:
        return tuning_keep(tuning, error);
    case VERB_REVERT:
        return tuning_revert(tuning, error);
    case VERB_END:
        return tuning_stop(tuning, "", error);
    default:
        return 0;
    }
}

int tuning_lease(struct tuning *tuning, const struct command_call *call,
                 const struct notifier *warnings, json_t **body, struct error *error)
{
    struct lease_request *request = calloc(1, sizeof(*request));
    int result = request ? parse_lease(call, request, error) : error_no_memory(error);

    if (!result)
        result = serve_lease(tuning, request, warnings, error);
    if (!result)
        *body = request->verb == VERB_LOOK || request->verb == VERB_SAMPLE
                    ? sample_to_json(&request->names)
                    : tuning_status(tuning, false);
    free(request);
    tuning_log_state(tuning);
    return result;
}
