#include "tools/lab/tune/fresh.h"

#include <math.h>

#include "lib/text.h"
#include "lib/tune/summary.h"
#include "tools/lab/tune/fragment.h"

#define MAX_CANDIDATES 3

/* With --fresh-runs auto, runs are added while the interval leaves the verdict open. */
#define FIRST_RUNS 4
#define MORE_RUNS 2
#define MOST_RUNS 12

/* Brings both sides to `count` runs. The start's serve every candidate. */
static int run_up_to(struct fresh_check *check, struct trial_runner *runner, unsigned count,
                     bool with_best, struct error *error)
{
    struct fresh_side *const sides[] = {&check->start, &check->best};
    struct run_figures *places[RUNNER_BATCH];
    size_t tasks = 0;

    for (unsigned is_best = 0; is_best <= with_best; is_best++) {
        for (struct fresh_side *side = sides[is_best]; side->count < count; side->count++) {
            runner->tasks[tasks] = (struct trial_task){.seed = check->first_seed + side->count};
            for (unsigned i = 0; is_best && i < runner->workloads; i++)
                runner->tasks[tasks].fragments[i] = fragment_of_scenario(check->fragments, i);
            places[tasks++] = side->runs[side->count];
        }
    }

    int result = runner_run(runner, tasks, error);
    for (size_t i = 0; i < tasks * runner->workloads && !result; i++)
        places[i / runner->workloads][i % runner->workloads] =
            runner->outcomes[i / runner->workloads][i % runner->workloads].figures;
    return result;
}

/* Scores the runs so far. Returns the mean change. */
static struct metrics_change score_runs(struct fresh_check *check, const struct study *study,
                                        const struct tune_options *options)
{
    struct metrics_change *changes = check->changes, mean = {0};

    for (unsigned run = 0; run < check->best.count; run++) {
        struct tune_metrics start[TUNE_MAX_WORKLOADS], best[TUNE_MAX_WORKLOADS];

        for (unsigned i = 0; i < options->workloads; i++) {
            start[i] = check->start.runs[run][i].measure;
            best[i] = check->best.runs[run][i].measure;
        }
        changes[run] = study_change(study, start, best);
        change_blend(&mean, &changes[run], 1.0 / (run + 1));
    }
    check->interval = interval_of(&options->objective, changes, check->best.count,
                                  (struct score_noise){0}, CONFIDENCE_95);
    return mean;
}

struct run_figures fresh_mean(const struct fresh_check *check, const struct fresh_side *side,
                              unsigned workload)
{
    struct run_figures mean = {0};
    double runs = check->best.count;

    for (unsigned run = 0; run < check->best.count; run++) {
        const struct run_figures *figures = &side->runs[run][workload];

        metrics_blend(&mean.measure, &figures->measure, 1.0 / (run + 1));
        mean.drops += figures->drops;
        mean.stopped |= figures->stopped;
        mean.mean_fct_ns += figures->mean_fct_ns / runs;
        mean.mean_slowdown += figures->mean_slowdown / runs;
        mean.communication_ns += figures->communication_ns / runs;
    }
    return mean;
}

/* Leaves `reason` empty if the candidate passes. One run has no interval, so its score decides. */
static void judge(const struct fresh_check *check, const struct tune_arguments *arguments,
                  const struct metrics_change *mean, struct error *reason)
{
    const struct tune_options *options = &arguments->options;
    int past_limit = options->workloads > 1 ? first_past_limit(&options->objective, mean) : -1;

    for (unsigned i = 0; i < options->workloads; i++) {
        struct run_figures start = fresh_mean(check, &check->start, i);
        struct run_figures best = fresh_mean(check, &check->best, i);

        if (best.stopped > start.stopped || best.drops > start.drops) {
            APPEND(reason, "the best setting dropped frames or stopped flows on the fresh runs");
            return;
        }
    }
    if (past_limit >= 0)
        APPEND(
            reason,
            "on the fresh runs, the best setting took %s below the floor or over the queue's limit",
            arguments->runs[past_limit].title);
    else if (check->interval.score < 0)
        APPEND(reason, "the best setting was worse than the start on the fresh runs");
    else if (!interval_shows_gain(&check->interval))
        explain_start(&check->interval, reason);
}

static int check_candidate(struct fresh_check *check, const struct study *study,
                           struct trial_runner *runner, const struct tune_arguments *arguments,
                           struct error *reason, struct error *error)
{
    bool adds_runs = arguments->fresh_runs == SETTING_AUTO;

    check->best.count = 0;
    for (unsigned count = adds_runs ? FIRST_RUNS : (unsigned)arguments->fresh_runs;;
         count += MORE_RUNS) {
        int result = run_up_to(check, runner, count, true, error);

        if (result)
            return result;

        struct metrics_change mean = score_runs(check, study, &arguments->options);
        if (!adds_runs || count >= MOST_RUNS || check->interval.low > 0 ||
            check->interval.score <= 0) {
            judge(check, arguments, &mean, reason);
            return 0;
        }
    }
}

static int make_fragments(struct fresh_check *check, const struct trial_runner *runner,
                          const struct tune_setting *setting, struct error *error)
{
    json_decref(check->fragments);
    return fragments_make(runner->requests, runner->workloads, &runner->names, setting,
                          &check->fragments, error);
}

int fresh_check_run(struct fresh_check *check, struct study *study, struct trial_runner *runner,
                    const struct tune_arguments *arguments, struct error *error)
{
    int result = 0;

    check->challenger = interval_none();
    for (unsigned n = 0; study_last_good(study)->changed; n++) {
        struct error reason = {""};

        if (n >= MAX_CANDIDATES) {
            study_reject(study, NULL, 0);
            continue;
        }
        if ((result = make_fragments(check, runner, study_last_good(study), error)) ||
            (result = check_candidate(check, study, runner, arguments, &reason, error)))
            return result;
        if (!reason.text[0]) {
            check->reason = reason;
            check->challenger = interval_none();
            return 0;
        }
        if (!n || check->interval.score > check->challenger.score) {
            check->reason = reason;
            check->challenger = check->interval;
        }
        study_reject(study, check->changes, check->best.count);
    }
    if (!study_status(study).space->count)
        APPEND(&check->reason, "no lossless queue is congested");
    else if (!check->reason.text[0])
        explain_start(&check->challenger, &check->reason);
    check->interval = interval_none();
    result = make_fragments(check, runner, study_last_good(study), error);
    if (!result)
        result = run_up_to(check, runner,
                           arguments->fresh_runs == SETTING_AUTO ? FIRST_RUNS
                                                                 : (unsigned)arguments->fresh_runs,
                           false, error);
    check->best = check->start;
    return result;
}
