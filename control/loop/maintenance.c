/* The job that ages MAC addresses, and frees the tables that no worker reads any more. */
#include "control/loop/loop.h"

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)state;
    return sw_maintain(loop->sw, now);
}

/* It comes last, so that it frees the tables which the other jobs have replaced. */
static const struct control_job maintenance_job = {
    .order = 900,
    .runs_in_lab = true,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(maintenance_job);
