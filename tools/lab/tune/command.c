#include "tools/lab/tune/command.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/host/host.h"
#include "lib/options/options.h"
#include "lib/text.h"
#include "lib/tune/study.h"
#include "lib/units.h"
#include "tools/common/escape.h"
#include "tools/common/files.h"
#include "tools/common/json.h"
#include "tools/common/tuning_report.h"
#include "tools/lab/engine/network.h"
#include "tools/lab/options.h"
#include "tools/lab/progress.h"
#include "tools/lab/report/exit_status.h"
#include "tools/lab/sweep/process_pool.h"
#include "tools/lab/tune/fragment.h"

#define BATCH 64
#define TIME_LIMIT 4 /* a trial may take this many times as long as the reference */

/* A run for a child process to make. */
struct trial_task {
    struct trial_request request;
    const struct tune_setting *setting; /* or null */
    tick_t limit;
};

struct lab_tuning {
    struct run_options run;
    struct tune_options options;
    uint64_t jobs, fresh_runs, fresh_seed;
    struct trial_request request;
    struct trial_task tasks[BATCH];
    struct tune_trial trials[BATCH];
    struct trial_outcome *outcomes; /* shared with the children */
    struct trial_outcome baseline, reference, fresh[2];
    struct journal journal;
    struct study *study;
    struct progress_bar progress;
    bool failed;
    struct error *error;
};

#define AT(field) offsetof(struct lab_tuning, field)

/* clang-format off */
static const struct setting job_table[] = {
    {"jobs", SETTING_COUNT, AT(jobs), "auto", "1", "512", .flags = SETTING_TAKES_AUTO,
     .help = "Trials at once, where they are independent; auto is one for each core"},
    {"fresh_runs", SETTING_COUNT, AT(fresh_runs), "3", "1", "32",
     .help = "The result is measured on so many seeds that no trial had"},
    {"fresh_seed", SETTING_COUNT, AT(fresh_seed), "auto", "0", "4294967295", .flags = SETTING_TAKES_AUTO,
     .help = "The first of those; auto follows from --seed"},
    {0},
};
/* clang-format on */

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

static void say(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "rocesw-lab: %s\n", text);
}

static void print_flag(void *context, const struct setting *setting)
{
    struct setting_text takes;

    (void)context;
    setting_describe(setting, &takes);
    printf("  %-21s%s\n%23s%s%s%s\n", option_for_setting("", setting).name, setting->help, "",
           takes.text, setting->fallback ? "; by default " : "",
           setting->fallback ? setting->fallback : "");
}

static void print_tune_help(void)
{
    puts("Usage: rocesw-lab tune (SCENARIO.ini | --topology FILE --flows FILE) [OPTION]... --out "
         "DIR\n"
         "\n"
         "Searches for better ECN and PFC watermarks than the scenario's, with a whole run for "
         "each\n"
         "trial. Writes best.ini, summary.json, history.csv and history.svg.\n"
         "It takes the options of `run`, and these, each with a value:\n");
    tune_options_visit(OPTIONS_OF_LAB, print_flag, NULL);
    for (const struct setting *setting = job_table; setting->key; setting++)
        print_flag(NULL, setting);
}

/* Sorts the arguments into those of job_table, those of the tuner and those of `run`. */
struct argument_splitter {
    struct lab_tuning *job;
    json_t *tuner_words; /* KEY=VALUE */
    const char **run_words;
    size_t run_count;
};

static void add_option(void *list, const struct setting *setting)
{
    option_list_add(list, option_for_setting("", setting));
}

static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct argument_splitter *splitter = context;
    const struct option_spec *spec = argument->spec;

    if (!spec) {
        splitter->run_words[splitter->run_count++] = argument->value;
    } else if (setting_find(job_table, spec->setting->key)) {
        if (setting_parse(spec->setting, argument->value, splitter->job, error)) {
            error_prefix(error, "%s", spec->name);
            return -EINVAL;
        }
    } else if (json_array_append_new(splitter->tuner_words,
                                     json_sprintf("%s=%s", spec->setting->key, argument->value))) {
        return error_set(error, EINVAL, "%s: cannot read its value", spec->name);
    }
    return 0;
}

static int split_arguments(struct argument_splitter *splitter, const char *const *arguments,
                           size_t count, struct error *error)
{
    struct option_list list = {0};

    for (const struct setting *setting = job_table; setting->key; setting++)
        add_option(&list, setting);
    tune_options_visit(OPTIONS_OF_LAB, add_option, &list);

    const struct option_syntax syntax = {list.specs, .exact = true, .refuses_empty_values = true,
                                         .passes_unknown = true};
    int result = list.failed
                     ? error_no_memory(error)
                     : options_parse(&syntax, arguments, count, take_argument, splitter, error);
    free(list.specs);
    return result;
}

/* `room` holds twice `count` words, and must outlive the job. */
static int parse(struct lab_tuning *job, const char *const *arguments, size_t count,
                 const char **room, struct error *error)
{
    struct argument_splitter splitter = {job, json_array(), .run_words = room};
    const char **tuner_words = room + count;

    settings_reset(job_table, job, error);

    int result = split_arguments(&splitter, arguments, count, error);
    size_t tuner_count = json_array_size(splitter.tuner_words);
    for (size_t i = 0; i < tuner_count; i++)
        tuner_words[i] = json_string_value(json_array_get(splitter.tuner_words, i));
    if (!result)
        result = tune_options_parse(tuner_words, tuner_count, OPTIONS_OF_LAB, &job->options, error);
    if (job->jobs == SETTING_AUTO)
        job->jobs = process_pool_cores();
    json_decref(splitter.tuner_words);
    return result ? result : run_options_parse(room, splitter.run_count, &job->run, error);
}

/* Checks the scenario, and reads its seed and its hosts' DCQCN settings. */
static int inspect(struct lab_tuning *job, struct error *error)
{
    struct lab_request request = job->run.request;
    struct lab *lab = NULL;
    struct lab_trial lab_trial;

    request.notifier.say = say;

    int result = lab_open(&request, &lab, error);
    if (result)
        return result;

    const struct network *network = lab_network(lab);
    const struct host_spec *host = host_spec(network->stations[network->fabric->hosts[0]].host);
    job->options.hosts = (struct fluid_hosts){host->dcqcn, host->nic.cnp_interval};
    job->options.seed = lab_seed(lab);
    lab_close(lab);

    job->request =
        (struct trial_request){&job->run.request, job->options.seed,
                               .each_port = !job->options.compression, .warnings.say = say};
    result = lab_trial_open(&lab_trial, &job->request, error);
    lab_trial_close(&lab_trial);
    job->request.warnings.say = NULL;
    return result;
}

static int work(void *context, size_t index)
{
    struct lab_tuning *job = context;
    const struct trial_task *task = &job->tasks[index];
    struct lab_trial lab_trial;
    struct error error;
    int result = lab_trial_open(&lab_trial, &task->request, &error);

    /* A switch may refuse a setting, such as headroom that its buffer cannot hold. */
    job->outcomes[index] = (struct trial_outcome){.sample.lease = LEASE_ABORTED};
    if (!result && !(task->setting &&
                     lab_trial_apply(&lab_trial, &job->baseline.sample, task->setting, &error)))
        result = lab_trial_run(&lab_trial, task->limit, &job->outcomes[index], &error);
    if (result)
        fputs(error.text, stderr);
    lab_trial_close(&lab_trial);
    return result ? EXIT_FAILED : 0;
}

static bool done(void *context, size_t index, int status, char *stderr_output)
{
    struct lab_tuning *job = context;

    if (status && !job->failed)
        error_set(job->error, EIO, "a trial failed: %s",
                  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : stderr_output);
    job->failed |= status != 0;
    progress_show(&job->progress,
                  (double)(job->journal.total + index) / (double)job->options.trials, TICK_NEVER);
    return !job->failed;
}

static int run_tasks(struct lab_tuning *job, size_t count)
{
    int result = interrupted
                     ? error_set(job->error, EINTR, "interrupted")
                     : process_pool_run(&(struct process_pool){count, job->jobs, work, done, job},
                                        job->error);

    return result ? result : job->failed ? -EIO : 0;
}

/* Round 1 has the user's seed, and round 0 that of the first fresh run. */
static struct trial_task task_for(const struct lab_tuning *job, unsigned round)
{
    struct trial_task task = {.request = job->request, .limit = TICK_NEVER};

    if (round != 1)
        task.request.seed = (uint32_t)mix64(mix64(job->options.seed) + round);
    return task;
}

static bool does_harm(const struct trial_outcome *outcome, const struct trial_outcome *reference)
{
    return outcome->sample.lease == LEASE_ABORTED || (outcome->stopped && !reference->stopped);
}

static int run_batch(struct lab_tuning *job, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        job->tasks[i] = task_for(job, job->trials[i].round);
        if (job->trials[i].kind != TRIAL_REFERENCE) {
            job->tasks[i].setting = &job->trials[i].setting;
            job->tasks[i].limit = TIME_LIMIT * job->reference.end;
        }
    }

    int result = run_tasks(job, count);
    for (unsigned i = 0; i < count && !result; i++) {
        const struct trial_outcome *outcome = &job->outcomes[i];
        struct tune_trial *trial = &job->trials[i];

        if (trial->kind == TRIAL_REFERENCE)
            job->reference = *outcome;
        trial->measure = outcome->measure;
        trial->drops = outcome->drops;
        trial->verdict = does_harm(outcome, &job->reference) ? TRIAL_ROLLED_BACK : TRIAL_SCORED;
        result = study_report_trial(job->study, trial, job->error);
    }
    return result;
}

static int search(struct lab_tuning *job)
{
    job->tasks[0] = task_for(job, 1);

    int result = run_tasks(job, 1);
    if (result)
        return result;
    job->baseline = job->reference = job->outcomes[0];
    result = study_open(&job->options, &job->baseline.sample, &job->baseline.measure, false,
                        &job->journal, &job->study, job->error);
    for (unsigned count; !result && (count = study_next_trials(job->study, job->trials, BATCH));)
        result = run_batch(job, count);
    return result;
}

static void add_completion(json_t *side, const struct trial_outcome *outcome)
{
    const char *keys[] = {"mean_fct_ns", "mean_slowdown", "p99_slowdown", "communication_ns"};
    const double values[] = {outcome->mean_fct_ns, outcome->mean_slowdown, outcome->p99_slowdown,
                             outcome->communication_ns};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!isnan(values[i]))
            json_object_set_new(side, keys[i], json_measure(keys[i], values[i]));
}

/* The mean of the fresh runs, whose outcomes are every other one from `first`. */
static void average(const struct lab_tuning *job, size_t first, struct trial_outcome *mean)
{
    *mean = (struct trial_outcome){0};
    for (size_t i = 0; i < job->fresh_runs; i++) {
        const struct trial_outcome *outcome = &job->outcomes[2 * i + first];
        double runs = (double)job->fresh_runs;

        metrics_blend(&mean->measure, &outcome->measure, 1.0 / (double)(i + 1));
        mean->drops += outcome->drops;
        mean->stopped |= outcome->stopped;
        mean->mean_fct_ns += outcome->mean_fct_ns / runs;
        mean->mean_slowdown += outcome->mean_slowdown / runs;
        mean->p99_slowdown += outcome->p99_slowdown / runs;
        mean->communication_ns += outcome->communication_ns / runs;
    }
}

/*
 * Runs the starting setting and best.ini with seeds that no trial had. If best.ini is worse there,
 * the starting setting is kept. Whenever it is kept, `*reason` says why.
 */
static int confirm(struct lab_tuning *job, struct study_status *status, json_t **fragments,
                   const char **reason)
{
    static const struct tune_setting unchanged;
    struct trial_outcome *start = &job->fresh[0], *best = &job->fresh[1];

    if (job->fresh_seed == SETTING_AUTO)
        job->fresh_seed = task_for(job, 0).request.seed;
    for (size_t i = 0; i < 2 * job->fresh_runs; i++) {
        job->tasks[i] = task_for(job, 0);
        job->tasks[i].request.seed = job->fresh_seed + i / 2;
        job->tasks[i].request.fragment = i % 2 ? json_get_text(*fragments, "best.ini") : NULL;
    }

    int result = run_tasks(job, 2 * job->fresh_runs);
    if (result)
        return result;
    average(job, 0, start);
    average(job, 1, best);
    if (!status->best->changed) {
        *reason = status->space->count ? "no setting proved better than the start"
                                       : "no lossless queue is congested";
    } else if (best->stopped > start->stopped || best->drops > start->drops ||
               study_score(job->study, &start->measure, &best->measure) < 0) {
        *reason = "the best setting was worse than the start on the fresh runs";
        *best = *start;
        status->best = &unchanged;
        json_decref(*fragments);
        result =
            fragments_make(&job->request, &job->baseline.sample, &unchanged, fragments, job->error);
    }
    status->start_measure = start->measure;
    status->best_measure = best->measure;
    status->best_score = study_score(job->study, &start->measure, &best->measure);
    return result;
}

static json_t *summarise(const struct lab_tuning *job, const struct study_status *status,
                         bool is_whole, const char *reason)
{
    json_t *summary = study_status_to_json(status, true), *arguments = json_array();

    for (size_t i = 0; i < job->run.kept_count; i++)
        json_array_append_new(arguments, json_text(job->run.kept[i]));
    json_object_update_new(
        summary, json_pack("{ss ss? so so}", "state", is_whole ? "done" : "stopped", "reason",
                           reason, "title", json_text(job->run.title), "arguments", arguments));
    if (is_whole) {
        json_object_set_new(summary, "fresh_seed", json_integer((json_int_t)job->fresh_seed));
        json_object_set_new(summary, "fresh_runs", json_integer((json_int_t)job->fresh_runs));
        add_completion(json_object_get(summary, "start"), &job->fresh[0]);
        add_completion(json_object_get(summary, "best"), &job->fresh[1]);
    }
    return summary;
}

/*
 * Writes the result. After an interruption, that is the last good setting and its trials' metrics.
 */
static int conclude(struct lab_tuning *job, bool is_whole)
{
    struct study_status status = study_status(job->study);
    const char *reason = is_whole ? NULL : "interrupted";
    json_t *fragments = NULL, *summary = NULL;
    int result =
        fragments_make(&job->request, &job->baseline.sample, status.best, &fragments, job->error);

    if (!result && is_whole)
        result = confirm(job, &status, &fragments, &reason);
    progress_hide(&job->progress);
    if (!result) {
        summary = summarise(job, &status, is_whole, reason);
        result = tuning_write(summary, fragments, job->run.out, job->error);
    }
    if (!result && job->run.json)
        result = json_output(stdout, summary) ? error_no_memory(job->error) : 0;
    else if (!result && !job->run.quiet)
        result = tuning_print(summary, job->error);
    json_decref(summary);
    json_decref(fragments);
    return result ? result : stdout_flush(job->error);
}

static int execute(struct lab_tuning *job, struct error *error)
{
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = SA_RESETHAND | SA_RESTART};
    size_t bytes = BATCH * sizeof(*job->outcomes);
    int result = tuning_prepare(job->run.out, error);

    if (result)
        return result;
    job->outcomes = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job->outcomes == MAP_FAILED)
        return error_no_memory(error);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    progress_start(&job->progress, !job->run.quiet);
    result = search(job);
    if (!result)
        result = conclude(job, true);
    if (result == -EINTR && job->study && !conclude(job, false))
        error_set(error, EINTR, "interrupted; the results so far are written");
    progress_hide(&job->progress);
    munmap(job->outcomes, bytes);
    return result;
}

int tune_command(const char *const *arguments, size_t count)
{
    struct lab_tuning *job = calloc(1, sizeof(*job));
    const char **words = calloc(2 * count + 1, sizeof(*words));
    struct error error;
    int result =
        job && words ? parse(job, arguments, count, words, &error) : error_no_memory(&error);

    if (!result && !job->run.help)
        result = inspect(job, &error);

    int status = exit_status(result, &error, EXIT_USAGE);
    if (!result && job->run.help) {
        print_tune_help();
    } else if (!result && !job->run.check) {
        job->error = &error;
        status = exit_status(execute(job, &error), &error, EXIT_FAILED);
    }
    if (job) {
        study_close(job->study);
        journal_release(&job->journal);
        run_options_release(&job->run);
    }
    free(job);
    free(words);
    return status;
}
