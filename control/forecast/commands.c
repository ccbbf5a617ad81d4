#include "control/forecast/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/io/eal/eal.h"
#include "lib/forecast/schedule.h"
#include "lib/units.h"

#define FIRST_UNNAMED_ID (UINT64_C(1) << 63) /* above any that can be written */

static int announce(struct daemon *daemon, struct forecast *transfers, size_t count,
                    struct error *error)
{
    uint64_t unnamed = daemon->unnamed_transfers;

    for (size_t i = 0; i < count; i++)
        if (transfers[i].id == SCHEDULE_NO_ID)
            transfers[i].id = FIRST_UNNAMED_ID + unnamed++;

    int result = planner_admits(&daemon->planner, transfers, count, error);
    if (result)
        return result;
    daemon->unnamed_transfers = unnamed;

    tick_t now = eal_now(); /* one for all, so that equal starts stay equal */
    for (size_t i = 0; i < count && !result; i++)
        result = planner_take(&daemon->planner, &transfers[i], now, error);
    return result;
}

static int add(struct daemon *daemon, const struct command_call *call, struct error *error)
{
    struct forecast transfer;
    int result = forecast_parse(call->arguments, call->argument_count, &transfer, error);

    return result ? result : announce(daemon, &transfer, 1, error);
}

static int load(struct daemon *daemon, const char *text, struct error *error)
{
    struct schedule schedule;
    int result = schedule_parse("schedule", text, strlen(text), &schedule, error);

    if (!result)
        result = announce(daemon, schedule.transfers, schedule.count, error);
    free(schedule.transfers);
    return result;
}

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

static int cancel(struct daemon *daemon, const struct command_call *call, struct error *error)
{
    struct forecast withdrawal = {.kind = FORECAST_WITHDRAW_JOB, .revision = SCHEDULE_REVISION};
    const struct job_record *job = find_job(&daemon->planner.timeline, call->arguments[0]);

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
    return planner_take(&daemon->planner, &withdrawal, eal_now(), error);
}

int forecast_command(struct daemon *daemon, const struct command_call *call, struct error *error)
{
    int result = call->id == COMMAND_FORECAST_ADD    ? add(daemon, call, error)
                 : call->id == COMMAND_FORECAST_LOAD ? load(daemon, call->arguments[0], error)
                                                     : cancel(daemon, call, error);

    if (!result)
        daemon_wake_planner(daemon);
    return result;
}
