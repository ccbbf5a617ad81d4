#include "control/forecast/job.h"

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    (void)error;
    planner_init(state, loop->sw);
    return 0;
}

static void stop_job(void *state)
{
    planner_release(state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    const struct control_loop_options *options = &loop->options;
    struct planner *planner = state;
    tick_t holdoff_until = planner->holdoff_until;

    planner->spare_watermarks = options->spare_watermarks && options->spare_watermarks(loop, now);

    tick_t next = planner_poll(planner, now);
    /*
     * Hold off in proportion to the pass's length, so that commands and datagrams are still served.
     */
    if (options->planner_holdoff_factor && planner->holdoff_until != holdoff_until) {
        tick_t ended = options->clock();

        planner->holdoff_until =
            max_u64(planner->holdoff_until,
                    ended + options->planner_holdoff_factor * sub_floor(ended, now));
    }
    return max_u64(next, planner->holdoff_until);
}

static const struct control_job planner_job = {
    .order = 600,
    .timer = CONTROL_TIMER_PLANNER,
    .runs_in_lab = true,
    .state_bytes = sizeof(struct planner),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(planner_job);

struct planner *planner_of(const struct control_loop *loop)
{
    return control_loop_state(loop, &planner_job);
}

/* A planner that is due at 0 has been woken already. */
static struct planner *wake_planner(struct control_loop *loop)
{
    struct planner *planner = planner_of(loop);

    if (planner->due && loop->options.wake)
        loop->options.wake(loop->options.context, CONTROL_TIMER_PLANNER, planner->holdoff_until);
    return planner;
}

int planner_submit(struct control_loop *loop, const struct forecast *forecast, tick_t now,
                   struct error *error)
{
    return planner_take(wake_planner(loop), forecast, now, error);
}

int planner_submit_qp(struct control_loop *loop, const struct forecast_qp *qp, tick_t now,
                      struct error *error)
{
    return planner_take_qp(wake_planner(loop), qp, now, error);
}
