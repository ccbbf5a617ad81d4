/* `show forecasts`: for each job, what it forecast beside the traffic that was counted. */
#include <math.h>

#include "control/forecast/job.h"
#include "control/show/show.h"

static json_t *mean_time(double ticks, uint64_t count)
{
    return count ? json_integer(llround(ticks / (double)count / TICKS_PER_NS)) : json_null();
}

static void put_job(const struct show_context *show, json_t *row, const struct job_record *job)
{
    const struct trust_stats *record = &job->record;
    const struct timeline_transfer *each;
    uint64_t bytes = 0;
    tick_t next = TICK_NEVER;

    TAILQ_FOREACH (each, &job->open, in_job) {
        bytes = min_u64(bytes + each->prediction.bytes, INT64_MAX);
        next = min_u64(next, sub_floor(each->prediction.start, show->now));
    }
    put_text(row, "job", job->name);
    put_count(row, "pending", job->open_count);
    put_count(row, "pending_bytes", bytes);
    put(row, "next_ns", mean_time((double)next, next != TICK_NEVER));
    put_count(row, "announced", job->announced);
    put_count(row, "revised", job->revised);
    put_count(row, "withdrawn", job->withdrawn);
    put_count(row, "judged", record->judged);
    put_count(row, "missed", record->missed);
    put_count(row, "forecast_bytes", min_u64(record->forecast_bytes, INT64_MAX));
    put_count(row, "came_bytes", record->observed_bytes);
    put(row, "lead_ns", mean_time(record->lead_ticks, record->timed));
    put(row, "error_ns", mean_time(record->error_ticks, record->timed));
    put_count(row, "trust_percent", (uint64_t)lround(100 * trust_of(record)));
    put_time(row, "idle_ns", sub_floor(show->now, job->heard_at));
}

static void put_qp(const struct show_context *show, json_t *row, const struct announced_qp *entry)
{
    const struct forecast_qp *qp = &entry->qp;

    put_text(row, "source", ip_text(&qp->local).text);
    put_text(row, "destination", ip_text(&qp->peer).text);
    put_count(row, "source_qp", qp->local_qp);
    put_count(row, "qp", qp->peer_qp);
    put(row, "dscp", qp->dscp == FORECAST_ANY_DSCP ? json_null() : json_integer(qp->dscp));
    put_time(row, "age_ns", sub_floor(show->now, entry->first_at));
}

static json_t *show_forecasts(const struct show_context *show)
{
    const struct planner *planner = planner_of(show->loop);
    json_t *all = json_object(), *jobs = json_array(), *qps = json_array();
    const struct announced_qp *entry;

    for (uint32_t i = 0; i < planner->timeline.job_count; i++)
        put_job(show, add_row(jobs), planner->timeline.jobs[i]);
    TAILQ_FOREACH (entry, &planner->qps.list, link)
        put_qp(show, add_row(qps), entry);
    put_count(all, "pending", planner->timeline.open_count);
    put_count(all, "refused", planner->refused);
    put_count(all, "leaves", planner->topology.leaf_count);
    put_count(all, "disagreeing", planner->path_plans.disagreeing);
    put_count(all, "plans", planner->path_plans.edition);
    put_count(all, "planned_streams", planner->path_plans.agreed.count);
    put_flag(all, "overloaded", planner->path_plans.agreed.overload != 0);
    put(all, "jobs", jobs);
    put(all, "qps", qps);
    return all;
}
SHOW_REGISTER(COMMAND_SHOW_FORECASTS, show_forecasts);
