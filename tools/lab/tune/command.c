#include "tools/lab/tune/command.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "lib/host/host.h"
#include "lib/text.h"
#include "lib/tune/summary.h"
#include "tools/common/escape.h"
#include "tools/common/files.h"
#include "tools/common/json.h"
#include "tools/common/tuning_report.h"
#include "tools/lab/engine/network.h"
#include "tools/lab/report/exit_status.h"
#include "tools/lab/tune/fragment.h"
#include "tools/lab/tune/fresh.h"

#define TIME_LIMIT 4 /* a trial may take this many times as long as the reference */
#define MODEL_FRAMES 131072
#define USUAL_FRESH_RUNS 5 /* for the progress bar */

struct lab_tuning {
    struct tune_arguments arguments;
    struct trial_runner runner;
    struct tune_trial trials[RUNNER_BATCH];
    struct run_figures reference[TUNE_MAX_WORKLOADS];
    struct journal journal;
    struct study *study;
    struct fresh_check fresh;
};

static void say(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "rocesw-lab: %s\n", text);
}

/* Checks the nth scenario. The first gives the search its seed, and the model its hosts. */
static int inspect(struct lab_tuning *job, unsigned n, struct error *error)
{
    struct tune_options *options = &job->arguments.options;
    struct trial_request *trial_request = &job->runner.requests[n];
    struct lab_request request = job->arguments.runs[n].request;
    struct lab *lab = NULL;
    struct lab_trial lab_trial;

    request.notifier.say = say;

    int result = lab_open(&request, &lab, error);
    if (result)
        return result;
    if (!n) {
        const struct network *network = lab_network(lab);
        const struct host_spec *host = host_spec(network->stations[network->fabric->hosts[0]].host);

        options->hosts =
            (struct model_hosts){host->dcqcn, host->nic.cnp_interval, host->nic.ack_interval};
        options->nic_name = (struct nic_name){"scenario"};
        options->model_frames = MODEL_FRAMES;
        options->seed = lab_seed(lab);
    }
    lab_close(lab);

    *trial_request =
        (struct trial_request){&job->arguments.runs[n].request, options->seed,
                               .each_port = !options->compression, .warnings.say = say};
    result = lab_trial_open(&lab_trial, trial_request, error);
    lab_trial_close(&lab_trial);
    trial_request->warnings.say = NULL;
    return result;
}

/* Round 1 has the user's seed, and round 0 that of the first fresh run. */
static uint64_t seed_of(const struct lab_tuning *job, unsigned round)
{
    uint64_t seed = job->arguments.options.seed;

    return round == 1 ? seed : (uint32_t)mix64(mix64(seed) + round);
}

/* Fills in the trial from its outcome on each scenario. */
static void take_outcomes(struct lab_tuning *job, const struct trial_outcome *outcomes,
                          struct tune_trial *trial)
{
    trial->verdict = TRIAL_SCORED;
    for (unsigned i = 0; i < job->runner.workloads; i++) {
        const struct run_figures *figures = &outcomes[i].figures, *reference = &job->reference[i];

        if (trial->kind == TRIAL_REFERENCE)
            job->reference[i] = *figures;
        trial->measures[i] = figures->measure;
        trial->drops += figures->drops;
        if (outcomes[i].sample.lease == LEASE_ABORTED || figures->stopped > reference->stopped)
            trial->verdict = TRIAL_ROLLED_BACK;
        /* A run that was cut short has left out its slowest steps and flows. */
        if (figures->end >= TIME_LIMIT * reference->end) {
            trial->measures[i].step_ns =
                fmax(figures->measure.step_ns, TIME_LIMIT * reference->measure.step_ns);
            trial->measures[i].tail =
                fmax(figures->measure.tail, TIME_LIMIT * reference->measure.tail);
        }
    }
}

static void show_trial(struct lab_tuning *job, const struct tune_trial *trial)
{
    struct study_status status = study_status(job->study);
    struct trial_runner *runner = &job->runner;

    runner->expected_runs = runner->workloads * (double)(job->journal.total + status.trials_left +
                                                         1 + UINT64_C(2) * USUAL_FRESH_RUNS);
    runner->progress.label.text[0] = '\0';
    APPEND(&runner->progress.label, "%s", study_describe(job->study, &trial->setting).text);
}

static int run_batch(struct lab_tuning *job, unsigned count, struct error *error)
{
    struct trial_runner *runner = &job->runner;

    for (unsigned n = 0; n < count; n++) {
        runner->tasks[n] = (struct trial_task){.seed = seed_of(job, job->trials[n].round)};
        for (unsigned i = 0; job->trials[n].kind != TRIAL_REFERENCE && i < runner->workloads; i++) {
            runner->tasks[n].setting = &job->trials[n].setting;
            runner->tasks[n].limits[i] = TIME_LIMIT * job->reference[i].end;
        }
    }
    show_trial(job, &job->trials[0]);

    int result = runner_run(runner, count, error);
    for (unsigned n = 0; n < count && !result; n++) {
        take_outcomes(job, runner->outcomes[n], &job->trials[n]);
        result = study_report_trial(job->study, &job->trials[n], error);
    }
    return result;
}

static int check_objective(const struct tune_options *options, const struct tune_metrics *measures,
                           struct error *error)
{
    struct tune_metrics mean = metrics_mean(measures, options->workloads);

    if (options->objective.kind == OBJECTIVE_STEP && mean.step_ns <= 0)
        return error_set(error, EINVAL,
                         "--objective step needs a [job] that completes an iteration");
    if (options->objective.kind == OBJECTIVE_TAIL && mean.tail <= 0)
        return error_set(error, EINVAL, "--objective tail needs flows that complete");
    return 0;
}

static int search(struct lab_tuning *job, struct error *error)
{
    const struct tune_options *options = &job->arguments.options;
    struct trial_runner *runner = &job->runner;
    struct tune_trial first = {.kind = TRIAL_REFERENCE};

    runner->tasks[0] = (struct trial_task){.seed = seed_of(job, 1)};
    runner->expected_runs = runner->workloads * (double)options->trials;

    int result = runner_run(runner, 1, error);
    for (unsigned i = 0; i < runner->workloads && !result; i++)
        result = sample_merge(&runner->names, &runner->outcomes[0][i].sample, error);
    if (result)
        return result;
    take_outcomes(job, runner->outcomes[0], &first);
    result = check_objective(options, first.measures, error);
    if (!result)
        result = study_open(options, &runner->names, first.measures, false, &job->journal,
                            &job->study, error);
    for (unsigned count;
         !result && (count = study_next_trials(job->study, job->trials, RUNNER_BATCH));)
        result = run_batch(job, count, error);
    return result;
}

static json_t *figures_to_json(const struct run_figures *figures, double score)
{
    const char *keys[] = {"mean_fct_ns", "mean_slowdown", "communication_ns"};
    const double values[] = {figures->mean_fct_ns, figures->mean_slowdown,
                             figures->communication_ns};
    json_t *object = metrics_to_json(&figures->measure, score);

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!isnan(values[i]))
            json_object_set_new(object, keys[i], json_measure(keys[i], values[i]));
    return object;
}

/* What the fresh runs of the nth scenario gave. */
static json_t *sides_to_json(const struct lab_tuning *job, unsigned n, double score)
{
    struct run_figures start = fresh_mean(&job->fresh, &job->fresh.start, n);
    struct run_figures best = fresh_mean(&job->fresh, &job->fresh.best, n);

    return json_pack("{so so}", "start", figures_to_json(&start, 0), "best",
                     figures_to_json(&best, score));
}

static void add_fresh_runs(const struct lab_tuning *job, const struct study_status *status,
                           json_t *summary)
{
    json_object_set_new(summary, "fresh_seed", json_integer((json_int_t)job->fresh.first_seed));
    json_object_set_new(summary, "fresh_runs", json_integer(job->fresh.best.count));
    if (job->runner.workloads == 1) {
        json_object_update_new(summary, sides_to_json(job, 0, status->interval.score));
        return;
    }

    struct metrics_change all =
        study_change(job->study, status->start_measures, status->best_measures);
    json_t *scenarios = json_array();
    for (unsigned n = 0; n < job->runner.workloads; n++) {
        struct metrics_change own = {.workloads = 1};

        memcpy(own.terms[0], all.terms[n], sizeof(own.terms[0]));

        json_t *row = sides_to_json(job, n, score_of(&status->options->objective, &own));
        json_object_set_new(row, "title", json_text(job->arguments.runs[n].title));
        json_array_append_new(scenarios, row);
    }
    json_object_set_new(summary, "scenarios", scenarios);
}

static json_t *summarise(const struct lab_tuning *job, bool is_whole)
{
    const struct run_options *runs = job->arguments.runs;
    struct study_status status = study_status(job->study);
    const char *reason = is_whole ? job->fresh.reason.text : "interrupted";
    json_t *arguments = json_array();

    for (unsigned n = 0; is_whole && n < job->runner.workloads; n++) {
        status.start_measures[n] = fresh_mean(&job->fresh, &job->fresh.start, n).measure;
        status.best_measures[n] = fresh_mean(&job->fresh, &job->fresh.best, n).measure;
        status.interval = job->fresh.interval;
        status.challenger = job->fresh.challenger;
    }
    for (size_t i = 0; i < runs[0].kept_count; i++)
        json_array_append_new(arguments, json_text(runs[0].kept[i]));
    for (unsigned n = 1; n < job->runner.workloads; n++)
        json_array_append_new(arguments, json_text(runs[n].request.sources[0].name));

    json_t *summary = study_status_to_json(&status, true);
    json_object_update_new(summary,
                           json_pack("{ss so? so so}", "state", is_whole ? "done" : "stopped",
                                     "reason", *reason ? json_text(reason) : NULL, "title",
                                     json_text(runs[0].title), "arguments", arguments));
    if (is_whole)
        add_fresh_runs(job, &status, summary);
    return summary;
}

/*
 * Writes the result. After an interruption, that is the last good setting and its trials' metrics.
 */
static int conclude(struct lab_tuning *job, bool is_whole, struct error *error)
{
    const struct run_options *run = &job->arguments.runs[0];
    struct trial_runner *runner = &job->runner;
    struct fresh_check *fresh = &job->fresh;
    json_t *summary = NULL;

    fresh->first_seed =
        job->arguments.fresh_seed == SETTING_AUTO ? seed_of(job, 0) : job->arguments.fresh_seed;
    runner->progress.label.text[0] = '\0';
    APPEND(&runner->progress.label, "fresh runs");

    int result = is_whole ? fresh_check_run(fresh, job->study, runner, &job->arguments, error)
                          : fragments_make(runner->requests, runner->workloads, &runner->names,
                                           study_last_good(job->study), &fresh->fragments, error);
    progress_hide(&runner->progress);
    if (!result) {
        summary = summarise(job, is_whole);
        result = tuning_write(summary, fresh->fragments, run->out, error);
    }
    if (!result && run->json)
        result = json_output(stdout, summary) ? error_no_memory(error) : 0;
    else if (!result && !run->quiet)
        result = tuning_print(summary, error);
    json_decref(summary);
    json_decref(fresh->fragments);
    fresh->fragments = NULL;
    return result ? result : stdout_flush(error);
}

static int execute(struct lab_tuning *job, struct error *error)
{
    int result = tuning_prepare(job->arguments.runs[0].out, error);

    job->runner.workloads = job->arguments.options.workloads;
    job->runner.jobs = job->arguments.jobs;
    progress_start(&job->runner.progress, !job->arguments.runs[0].quiet);
    if (!result)
        result = runner_open(&job->runner, error);
    if (!result)
        result = search(job, error);
    if (!result)
        result = conclude(job, true, error);
    if (result == -EINTR && job->study && !conclude(job, false, error))
        error_set(error, EINTR, "interrupted; the results so far are written");
    runner_close(&job->runner);
    return result;
}

int tune_command(const char *const *arguments, size_t count)
{
    struct lab_tuning *job = calloc(1, sizeof(*job));
    struct error error;

    if (!job)
        return exit_status(error_no_memory(&error), &error, EXIT_FAILED);

    const struct run_options *run = &job->arguments.runs[0];
    int result = tune_arguments_parse(arguments, count, &job->arguments, &error);
    for (unsigned n = 0; !result && !run->help && n < job->arguments.options.workloads; n++)
        result = inspect(job, n, &error);

    int status = exit_status(result, &error, EXIT_USAGE);
    if (!result && run->help)
        print_tune_help();
    else if (!result && !run->check)
        status = exit_status(execute(job, &error), &error, EXIT_FAILED);
    study_close(job->study);
    journal_release(&job->journal);
    tune_arguments_release(&job->arguments);
    free(job);
    return status;
}
