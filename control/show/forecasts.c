/* `show forecasts`: for each job, what it forecast beside the traffic that was counted. */
#include <math.h>
#include <stdlib.h>

#include "control/forecast/job.h"
#include "control/show/show.h"
#include "dataplane/stats/forecast.h"

#define MOST_PLAN_ROWS 256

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
    put_time(row, "waited_ns", job->waited_in_all);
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

static void put_transfer(const struct show_context *show, json_t *row,
                         const struct timeline_transfer *transfer)
{
    const struct ip_address *source = &transfer->pair->ends[0]->address,
                            *destination = &transfer->pair->ends[1]->address;
    const struct planned_path path = planned_path_read(show->sw, source, destination);

    put_text(row, "job", transfer->job->name);
    put_text(row, "source", ip_text(source).text);
    put_text(row, "destination", ip_text(destination).text);
    put_count(row, "bytes", transfer->prediction.bytes);
    put_time(row, "next_ns", sub_floor(transfer->prediction.start, show->now));
    put(row, "port",
        path.port == NO_PORT ? json_null()
                             : json_string(sw_config(show->sw)->ports[path.port].name));
    put_text(row, "state",
             !transfer->fans[0] || trust_of(&transfer->job->record) < TRUST_TO_FOLLOW ? "ignored"
             : transfer->is_under_way && transfer->job->yields                        ? "yielding"
             : path.is_reserved                                                       ? "reserved"
                                                                                      : "pending");
}

static int by_start(const void *left, const void *right)
{
    return compare_u64((*(const struct timeline_transfer *const *)left)->prediction.start,
                       (*(const struct timeline_transfer *const *)right)->prediction.start);
}

/* The earliest transfers from this leaf's hosts. Null if memory ran out. */
static json_t *plan_rows(const struct show_context *show, const struct timeline *timeline)
{
    const struct timeline_transfer **open = calloc(timeline->open_count + 1,
                                                   sizeof(struct timeline_transfer *)),
                                   *each;
    json_t *rows = open ? json_array() : NULL;
    size_t count = 0;

    if (!open)
        return NULL;
    for (uint32_t i = 0; i < timeline->job_count; i++)
        TAILQ_FOREACH (each, &timeline->jobs[i]->open, in_job)
            if (each->pair->ends[0]->local)
                open[count++] = each;
    qsort(open, count, sizeof(struct timeline_transfer *), by_start);
    for (size_t i = 0; i < count && i < MOST_PLAN_ROWS; i++)
        put_transfer(show, add_row(rows), open[i]);
    free(open);
    return rows;
}

static void put_planner(const struct show_context *show, json_t *all)
{
    const struct planner *planner = planner_of(show->loop);
    const struct announced_plan_stats plan = announced_plan_stats_read(show->sw);
    json_t *jobs = json_array();

    for (uint32_t i = 0; i < planner->timeline.job_count; i++)
        put_job(show, add_row(jobs), planner->timeline.jobs[i]);
    put_count(all, "pending", planner->timeline.open_count);
    put_count(all, "refused", planner->refused);
    put_count(all, "leaves", plan.leaves);
    put_count(all, "disagreeing", plan.waiting);
    put_count(all, "plans", plan.changes);
    put_count(all, "planned_streams", plan.granted);
    put_flag(all, "overloaded", plan.is_overloaded);
    put(all, "jobs", jobs);
    put(all, "plan", plan_rows(show, &planner->timeline));
}

/* Null if memory ran out. */
static struct announced_qp *copy_qps(const struct announced_qps *qps, size_t *count)
{
    struct announced_qp *copy = calloc(qps->count + 1, sizeof(*copy));
    const struct announced_qp *entry;

    if (copy)
        TAILQ_FOREACH (entry, &qps->list, link)
            copy[(*count)++] = *entry;
    return copy;
}

/* The cursor holds the announced QPs as they were at the first part. */
static json_t *show_forecasts(const struct show_context *show)
{
    struct announced_qp *announced = show->cursor->held;
    struct snapshot_position at;

    READ_POSITION(show, &at);
    if (!announced)
        announced = copy_qps(&planner_of(show->loop)->qps, &at.count);
    if (!announced)
        return NULL;
    reply_cursor_hold(show->cursor, announced, free);

    json_t *all = json_object(), *qps = json_array();
    if (!at.next)
        put_planner(show, all);
    for (size_t end = min_u64(at.count, at.next + ROWS_PER_PART); at.next < end; at.next++)
        put_qp(show, add_row(qps), &announced[at.next]);
    put(all, "qps", qps);
    show->cursor->more = at.next < at.count;
    WRITE_POSITION(show, &at);
    return all;
}
SHOW_REGISTER(COMMAND_SHOW_FORECASTS, show_forecasts);
