/* `forecast add`, `load` and `cancel`. A command that is refused has changed nothing. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/api/handler.h"
#include "control/forecast/job.h"
#include "lib/forecast/schedule.h"
#include "lib/units.h"

#define FIRST_UNNAMED_ID (UINT64_C(1) << 63) /* above any id that a user can give */

static int announce(const struct command_context *context, struct forecast *transfers, size_t count)
{
    struct planner *planner = planner_of(context->loop);
    uint64_t unnamed = planner->unnamed_transfers;

    for (size_t i = 0; i < count; i++)
        if (transfers[i].id == SCHEDULE_NO_ID)
            transfers[i].id = FIRST_UNNAMED_ID + unnamed++;

    int result = planner_admits(planner, transfers, count, context->error);
    if (result)
        return result;
    planner->unnamed_transfers = unnamed;
    for (size_t i = 0; i < count && !result; i++)
        result = planner_submit(context->loop, &transfers[i], context->now, context->error);
    return result;
}

static int add(const struct command_context *context)
{
    const struct command_call *call = context->call;
    struct forecast transfer;
    int result = forecast_parse(call->arguments, call->argument_count, &transfer, context->error);

    return result ? result : announce(context, &transfer, 1);
}
COMMAND_REGISTER(COMMAND_FORECAST_ADD, COMMAND_CHANGES, add);

static int load(const struct command_context *context)
{
    const char *text = context->call->arguments[0];
    struct schedule schedule;
    int result = schedule_parse("schedule", text, strlen(text), &schedule, context->error);

    if (!result)
        result = announce(context, schedule.transfers, schedule.count);
    free(schedule.transfers);
    return result;
}
COMMAND_REGISTER(COMMAND_FORECAST_LOAD, COMMAND_CHANGES, load);

static const struct job_record *find_job(const struct timeline *timeline, const char *name)
{
    for (uint32_t i = 0; i < timeline->job_count; i++)
        if (!strcmp(timeline->jobs[i]->name, name))
            return timeline->jobs[i];
    return NULL;
}

static bool is_pending(const struct job_record *job, uint64_t id)
{
    const struct timeline_transfer *each;

    TAILQ_FOREACH (each, &job->open, in_job)
        if (each->id == id)
            return true;
    return false;
}

static int cancel(const struct command_context *context)
{
    const struct command_call *call = context->call;
    struct error *error = context->error;
    struct forecast withdrawal = {.kind = FORECAST_WITHDRAW_JOB, .revision = SCHEDULE_REVISION};
    const struct job_record *job =
        find_job(&planner_of(context->loop)->timeline, call->arguments[0]);

    if (!job || forecast_name_job(&withdrawal, job->name, error))
        return error_set(error, EINVAL, "there is no job '%.64s'; `show forecasts` lists them",
                         call->arguments[0]);
    if (call->argument_count > 1) {
        withdrawal.kind = FORECAST_WITHDRAW;
        if (count_parse(call->arguments[1], &withdrawal.id, error))
            return -EINVAL;
        if (!is_pending(job, withdrawal.id))
            return error_set(error, EINVAL, "%s has no transfer %.32s to come", job->name,
                             call->arguments[1]);
    }
    return planner_submit(context->loop, &withdrawal, context->now, error);
}
COMMAND_REGISTER(COMMAND_FORECAST_CANCEL, COMMAND_CHANGES, cancel);
