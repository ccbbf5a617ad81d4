#include "control/loop/loop.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/units.h"

/* The linker gathers the CONTROL_JOB_REGISTER lines, and names the ends of the list. */
extern const struct control_job *const first_job[] __asm__("__start_rocesw_control_jobs");
extern const struct control_job *const after_jobs[] __asm__("__stop_rocesw_control_jobs");

struct running_job {
    const struct control_job *job;
    void *state;
};

static int compare_orders(const void *left, const void *right)
{
    const struct running_job *a = left, *b = right;

    return compare_u64(a->job->order, b->job->order);
}

int control_loop_start(struct control_loop *loop, struct sw *sw,
                       const struct control_loop_options *options, tick_t now, struct error *error)
{
    size_t registered = ((uintptr_t)after_jobs - (uintptr_t)first_job) / sizeof(void *), count = 0;
    int result = 0;

    assert(!loop->jobs);
    assert(options->clock || !options->planner_holdoff_factor);
    loop->sw = sw;
    loop->options = *options;
    loop->jobs = calloc(registered, sizeof(*loop->jobs));
    if (!loop->jobs)
        return error_no_memory(error);
    for (size_t n = 0; n < registered; n++)
        if (first_job[n]->runs_in_lab || !options->is_lab)
            loop->jobs[count++].job = first_job[n];
    qsort(loop->jobs, count, sizeof(*loop->jobs), compare_orders);

    for (struct running_job *each = loop->jobs; !result && each < loop->jobs + count; each++) {
        assert(each == loop->jobs || each[-1].job->order < each->job->order);
        each->state = calloc(1, max_u64(each->job->state_bytes, 1));
        if (!each->state)
            return error_no_memory(error);
        loop->started++;
        if (each->job->start)
            result = each->job->start(loop, each->state, now, error);
    }
    return result;
}

void control_loop_stop(struct control_loop *loop)
{
    while (loop->started) {
        const struct running_job *last = &loop->jobs[--loop->started];

        if (last->job->stop)
            last->job->stop(last->state);
        free(last->state);
    }
    free(loop->jobs);
    *loop = (struct control_loop){0};
}

tick_t control_loop_poll(struct control_loop *loop, enum control_timer timer, tick_t now)
{
    tick_t next = TICK_NEVER;

    for (size_t n = 0; n < loop->started; n++) {
        const struct running_job *each = &loop->jobs[n];

        if (each->job->poll && each->job->timer == timer)
            next = min_u64(next, each->job->poll(loop, each->state, now));
    }
    return next;
}

void *control_loop_state(const struct control_loop *loop, const struct control_job *job)
{
    void *state = NULL;

    for (size_t n = 0; !state && n < loop->started; n++)
        if (loop->jobs[n].job == job)
            state = loop->jobs[n].state;
    assert(state);
    return state;
}

int control_loop_clear_counters(struct control_loop *loop, tick_t now, struct error *error)
{
    for (size_t n = 0; n < loop->started; n++)
        if (loop->jobs[n].job->before_clear)
            loop->jobs[n].job->before_clear(loop->jobs[n].state, now);

    int result = sw_clear_counters(loop->sw, error);
    for (size_t n = 0; !result && n < loop->started; n++)
        if (loop->jobs[n].job->clear)
            loop->jobs[n].job->clear(loop->jobs[n].state, now);
    return result;
}

void control_loop_reconfigure(struct control_loop *loop, const struct config *before,
                              const struct notifier *warnings)
{
    loop->replaced = before;
    for (size_t n = 0; n < loop->started; n++)
        if (loop->jobs[n].job->reconfigure)
            loop->jobs[n].job->reconfigure(loop->jobs[n].state, warnings);
    loop->replaced = NULL;
}

bool control_loop_is_reconfigured(struct control_loop *loop, const struct notifier *warnings)
{
    bool all = true;

    for (size_t n = 0; n < loop->started; n++)
        if (loop->jobs[n].job->is_reconfigured)
            all &= loop->jobs[n].job->is_reconfigured(loop->jobs[n].state, warnings);
    return all;
}

void control_loop_shutdown(struct control_loop *loop)
{
    for (size_t n = 0; n < loop->started; n++)
        if (loop->jobs[n].job->shutdown)
            loop->jobs[n].job->shutdown(loop, loop->jobs[n].state);
}

bool control_loop_wait_for_workers(const struct control_loop *loop, tick_t timeout)
{
    if (!loop->options.clock)
        return true;

    /* Read the clock before the workers, so that a stall of this thread causes no timeout. */
    for (tick_t now = loop->options.clock(), limit = now + timeout; !sw_settled(loop->sw);
         now = loop->options.clock()) {
        if (now >= limit)
            return false;
        usleep(WORKER_WAIT_STEP_US);
    }
    return true;
}

void control_loop_confirm_change(const struct control_loop *loop, const struct notifier *warnings)
{
    if (!control_loop_wait_for_workers(loop, WORKER_WAIT_TIMEOUT))
        notify(warnings,
               "the change was accepted, but a worker has not taken it up in %s; "
               "check that each worker has a CPU to itself",
               time_text(WORKER_WAIT_TIMEOUT).text);
}
