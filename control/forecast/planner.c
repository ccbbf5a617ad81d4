#include "control/forecast/planner.h"

#include <errno.h>
#include <stdlib.h>

#include "control/forecast/accuracy.h"
#include "control/forecast/compile.h"
#include "dataplane/stats/forecast.h"
#include "dataplane/stats/switch_info.h"
#include "lib/forecast/bursts.h"

#define JOB_RETENTION (600 * TICKS_PER_S)
#define MIN_INTERVAL (5 * TICKS_PER_US)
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
    ranks_release(&planner->ranks);
}

static int apply(struct planner *planner, struct forecast forecast, tick_t now, struct error *error)
{
    if (forecast.kind == FORECAST_RANK)
        return ranks_set(&planner->ranks, forecast.id, &forecast.source, now, error);
    if (forecast.destination_rank) {
        const struct ip_address *address = ranks_find(&planner->ranks, forecast.destination_rank);

        if (!address || address->version != forecast.source.version)
            return error_set(error, ENOENT,
                             "its destination's rank has given no address of that IP version");
        forecast.destination = *address;
    }
    return timeline_apply(&planner->timeline, &forecast, now,
                          sw_tables(planner->sw)->profile->ports[0].wire_bps, error);
}

int planner_take(struct planner *planner, const struct forecast *forecast, tick_t now,
                 struct error *error)
{
    int result = apply(planner, *forecast, now, error);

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
static void publish_forecast_table(struct planner *planner, tick_t now, tick_t *next)
{
    struct forecast_table *table = forecast_compile(planner, now, next);
    struct error ignored;

    if (!table)
        return;
    if (!planner->timeline.open_count && !table->stream_count) {
        free(table);
        table = NULL;
    }
    if (forecast_table_equal(table, sw_tables(planner->sw)->forecast_table) ||
        sw_set_forecast_table(planner->sw, table, &ignored))
        free(table);
}

static tick_t run_pass(struct planner *planner, tick_t now)
{
    struct timeline *timeline = &planner->timeline;
    tick_t next = min_u64(announced_qps_expire(&planner->qps, now), now + MAX_POLL_INTERVAL);
    struct known_host *host;
    bool has_memory = true;

    timeline_expire(timeline, sub_floor(now, JOB_RETENTION));
    TAILQ_FOREACH (host, &timeline->hosts, link) {
        host->local = host_is_local(planner->sw, &host->address);
        host->mbps = host_mbps(planner->sw, &host->address);
    }
    for (uint32_t i = 0; i < timeline->job_count && has_memory; i++)
        has_memory = bursts_find(timeline->jobs[i], now, &next);
    next = min_u64(next, accuracy_score_transfers(planner->sw, timeline, now));
    next = min_u64(next, turns_decide(&planner->turns, planner->sw, timeline, now));
    if (has_memory)
        publish_forecast_table(planner, now, &next);
    return next;
}

tick_t planner_poll(struct planner *planner, tick_t now)
{
    const struct timeline *timeline = &planner->timeline;

    if (now >= max_u64(planner->due, planner->holdoff_until)) {
        planner->due = run_pass(planner, now);
        planner->holdoff_until =
            now + MIN_INTERVAL + sw_config(planner->sw)->stall / 4 +
            (tick_t)(timeline->open_count + timeline->past_count) * HOLDOFF_PER_TRANSFER;
    }
    return max_u64(planner->due, planner->holdoff_until);
}
