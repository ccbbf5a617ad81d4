#include "tools/lab/tune/runner.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tools/lab/report/exit_status.h"
#include "tools/lab/sweep/process_pool.h"

#define OUTCOMES_BYTES (sizeof(struct trial_outcome) * RUNNER_BATCH * TUNE_MAX_WORKLOADS)

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

int runner_open(struct trial_runner *runner, struct error *error)
{
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = SA_RESETHAND | SA_RESTART};
    void *shared =
        mmap(NULL, OUTCOMES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return error_no_memory(error);
    runner->outcomes = shared;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return 0;
}

void runner_close(struct trial_runner *runner)
{
    progress_hide(&runner->progress);
    if (runner->outcomes)
        munmap(runner->outcomes, OUTCOMES_BYTES);
}

static int work(void *context, size_t index)
{
    struct trial_runner *runner = context;
    size_t workload = index % runner->workloads;
    const struct trial_task *task = &runner->tasks[index / runner->workloads];
    struct trial_outcome *outcome = &runner->outcomes[index / runner->workloads][workload];
    struct trial_request request = runner->requests[workload];
    struct lab_trial lab_trial;
    struct error error;

    request.seed = task->seed;
    request.fragment = task->fragments[workload];

    int result = lab_trial_open(&lab_trial, &request, &error);
    /* A switch may refuse a setting, such as headroom that its buffer cannot hold. */
    *outcome = (struct trial_outcome){.sample.lease = LEASE_ABORTED};
    if (!result &&
        !(task->setting && lab_trial_apply(&lab_trial, &runner->names, task->setting, &error)))
        result =
            lab_trial_run(&lab_trial, task->limits[workload] ? task->limits[workload] : TICK_NEVER,
                          outcome, &error);
    if (result)
        fputs(error.text, stderr);
    lab_trial_close(&lab_trial);
    return result ? EXIT_FAILED : 0;
}

static bool done(void *context, size_t index, int status, char *stderr_output)
{
    struct trial_runner *runner = context;

    (void)index;
    if (status && !runner->failed)
        error_set(runner->error, EIO, "a trial failed: %s",
                  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : stderr_output);
    runner->failed |= status != 0;
    progress_show(&runner->progress, (double)++runner->runs / runner->expected_runs, TICK_NEVER);
    return !runner->failed;
}

int runner_run(struct trial_runner *runner, size_t count, struct error *error)
{
    const struct process_pool pool = {count * runner->workloads, runner->jobs, work, done, runner};

    if (interrupted)
        return error_set(error, EINTR, "interrupted");
    runner->error = error;
    progress_show(&runner->progress, (double)runner->runs / runner->expected_runs, TICK_NEVER);

    int result = process_pool_run(&pool, error);
    return result ? result : runner->failed ? -EIO : 0;
}
