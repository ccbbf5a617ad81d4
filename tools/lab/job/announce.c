/* A job's forecasts: each communicator announces at the start, and whenever it begins a collective.
 */
#include "tools/lab/job/job.h"

#define MAX_ANNOUNCED 8 /* collectives of a communicator at a time */

void job_plan_forecast(struct training_job *job, struct communicator *communicator)
{
    const struct communicators *layout = &communicator->group->layout;

    if (communicator->is_unannounced ||
        (layout->size > 1 && layout->servers[communicator->number].count == 1))
        return;
    communicator->is_unannounced = true;
    communicator->next_unannounced = job->unannounced;
    job->unannounced = communicator;
}

tick_t job_next_forecast_time(const struct traffic_source *source)
{
    return ((const struct training_job *)source)->unannounced ? 0 : TICK_NEVER;
}

/* `forecast` has all that the collective's lanes share, and as its id the collective's number. */
static void announce_lane(const struct training_job *job, const struct phase *phase,
                          struct lane_id lane, struct traffic_forecast forecast,
                          const struct traffic_forecast_sink *sink)
{
    const struct collective collective = collective_of(job, phase);
    const struct lane_plan plan = collective_lane(&collective, lane);
    const uint64_t number = forecast.id, ranks = job->hosts.count;
    const uint64_t stream =
        ((uint64_t)lane.channel * TREE_LANES + lane.edge) * PARALLEL_GROUPS + phase->group;

    for (uint32_t i = 0; i < plan.peers; i++) {
        const struct piece piece = collective_piece(&collective, &plan, i);

        if (ranks_share_server(job, plan.nic, piece.peer))
            continue;
        forecast.id =
            (number * ranks + lane.rank) * ranks + piece.peer + (stream ? mix64(stream) : 0);
        forecast.source = job->hosts.hosts[plan.nic];
        forecast.destination = job->hosts.hosts[piece.peer];
        forecast.bytes = piece.bytes * job->shape.qps * (plan.pieces / plan.peers);
        sink->receive(sink->context, &forecast);
    }
}

/* Forecasts up to an iteration ahead, assuming that each phase takes its least time. */
static void announce(const struct training_job *job, const struct communicator *communicator,
                     tick_t now, const struct traffic_forecast_sink *sink)
{
    const struct job_group *group = communicator->group;
    const uint64_t count = job->phases.count;
    const uint64_t end = min_u64(communicator->phase + count + 1, job->iteration_goal * count);
    tick_t time = communicator->begun ? communicator->start : job->source.start, free_at = 0;

    for (uint64_t n = communicator->phase, listed = 0; n < end && listed < MAX_ANNOUNCED; n++) {
        const struct phase *phase = &job->phases.each[n % count];

        if (!phase_is_collective(phase) || &job->groups[phase->group] != group) {
            time = phase->kind == PHASE_WAIT ? max_u64(time, free_at)
                                             : time + (phase->overlaps ? 0 : phase->least);
            continue;
        }

        const tick_t start = max_u64(time, free_at);
        const struct traffic_forecast forecast = {
            .job = job->source.group.name,
            .id = max_u64(communicator->begun, 1) + listed++,
            .revision = communicator->begun,
            .start = (int64_t)(start - now),
            .duration = phase->least,
            .priority = (uint8_t)job->source.priority,
            .confidence = 100,
        };
        for (uint32_t i = 0; i < group->layout.size; i++)
            for (uint32_t lane = 0; lane < group->channels * group->edges; lane++)
                announce_lane(
                    job, phase,
                    nth_lane(group, member_rank(&group->layout, communicator->number, i), lane),
                    forecast, sink);
        free_at = start + phase->least;
        time = phase->overlaps ? time : free_at;
    }
}

void job_announce(struct traffic_source *source, tick_t now,
                  const struct traffic_forecast_sink *sink)
{
    struct training_job *job = (struct training_job *)source;

    for (; job->unannounced; job->unannounced = job->unannounced->next_unannounced) {
        job->unannounced->is_unannounced = false;
        announce(job, job->unannounced, now, sink);
    }
}
