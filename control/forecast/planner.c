#include "control/forecast/planner.h"

#include <stdlib.h>

#include "control/forecast/accuracy.h"
#include "control/forecast/compile.h"
#include "dataplane/stats/switch_info.h"

#define JOB_RETENTION (600 * TICKS_PER_S)
#define MAX_POLL_INTERVAL TICKS_PER_S
#define HOLDOFF_PER_TRANSFER (4 * TICKS_PER_NS)

void planner_init(struct planner *planner, struct sw *sw)
{
    *planner = (struct planner){.sw = sw, .due = TICK_NEVER};
    timeline_init(&planner->timeline);
}

void planner_release(struct planner *planner)
{
    timeline_release(&planner->timeline);
    announced_qps_release(&planner->qps);
    topology_release(&planner->topology);
    path_plans_release(&planner->path_plans);
}

int planner_take(struct planner *planner, const struct forecast *forecast, tick_t now,
                 struct error *error)
{
    int result = timeline_apply(&planner->timeline, forecast, now,
                                sw_tables(planner->sw)->profile->ports[0].wire_bps, error);

    planner->refused += result != 0;
    planner->due = 0;
    return result;
}

int planner_take_qp(struct planner *planner, const struct forecast_qp *qp, tick_t now,
                    struct error *error)
{
    int result = announced_qps_apply(&planner->qps, qp, now, error);

    planner->refused += result != 0;
    planner->due = 0;
    return result;
}

int planner_admits(const struct planner *planner, const struct forecast *forecasts, size_t count,
                   struct error *error)
{
    return timeline_check_room(&planner->timeline, forecasts, count, error);
}

/* If memory runs out, the workers keep the old table until a later pass. */
static void publish_forecast_table(struct planner *planner, const struct forecast_streams *streams,
                                   tick_t now, tick_t *next)
{
    const struct forecast_compile_input input = {
        planner->sw,          &planner->timeline,        streams, &planner->topology,
        &planner->path_plans, planner->spare_watermarks, now};
    bool is_idle =
        !planner->timeline.open_count && !streams->count && !planner->topology.query_count;
    struct forecast_table *table = is_idle ? NULL : forecast_compile(&input, next);
    struct error ignored;

    if ((!is_idle && !table) ||
        forecast_table_equal(table, sw_tables(planner->sw)->forecast_table) ||
        sw_set_forecast_table(planner->sw, table, &ignored))
        free(table);
}

static tick_t run_pass(struct planner *planner, tick_t now)
{
    struct timeline *timeline = &planner->timeline;
    struct leaf_topology *topology = &planner->topology;
    struct forecast_streams streams = {0};
    tick_t next = min_u64(announced_qps_expire(&planner->qps, now), now + MAX_POLL_INTERVAL);
    bool has_memory = true;

    timeline_expire(timeline, sub_floor(now, JOB_RETENTION));
    next = min_u64(next, topology_poll(topology, planner->sw, timeline, &planner->qps, now));
    next = min_u64(next, accuracy_score_transfers(planner->sw, timeline, now));
    for (uint32_t i = 0; i < timeline->job_count && has_memory; i++)
        has_memory = patterns_find(timeline->jobs[i], now, &streams, &next);
    topology->idle = !timeline->open_count && !streams.count;
    if (has_memory && !topology_is_unsettled(topology))
        has_memory = path_plans_update(&planner->path_plans, topology, planner->sw, &streams, now);
    if (has_memory)
        publish_forecast_table(planner, &streams, now, &next);
    free(streams.each);
    return planner->path_plans.disagreeing && !topology->query_count
               ? min_u64(next, topology->query_at)
               : next;
}

tick_t planner_poll(struct planner *planner, tick_t now)
{
    const struct timeline *timeline = &planner->timeline;

    if (now >= max_u64(planner->due, planner->holdoff_until)) {
        planner->due = run_pass(planner, now);
        planner->holdoff_until =
            now + topology_min_interval(planner->sw) +
            (tick_t)(timeline->open_count + timeline->past_count) * HOLDOFF_PER_TRANSFER;
    }
    return max_u64(planner->due, planner->holdoff_until);
}
