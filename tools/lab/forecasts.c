#include "tools/lab/forecasts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "control/forecast/job.h"
#include "dataplane/stats/forecast.h"
#include "dataplane/stats/workers.h"
#include "lib/text.h"

#define HASH_DIGITS 8

static struct ip_address address_of(const struct fabric *fabric, uint32_t host)
{
    return fabric_address(fabric, fabric->nodes[fabric->hosts[host]].ends[0]).address;
}

/* A section's name may be longer than a job's. */
static void name_job(char job[FORECAST_JOB_BYTES], const char *name)
{
    if (snprintf(job, FORECAST_JOB_BYTES, "%s", name) >= FORECAST_JOB_BYTES)
        snprintf(job + FORECAST_JOB_BYTES - 1 - HASH_DIGITS, HASH_DIGITS + 1, "%08" PRIx32,
                 (uint32_t)text_hash(0, name));
}

/* Scales `value` by 1 + `error` or 1 - `error`, and clamps it. */
static double distort(double value, double error, bool more, double least, double most)
{
    return fmin(fmax(value * (more ? 1 + error : 1 - error), least), most);
}

static struct forecast forecast_of(const struct forecasts *forecasts,
                                   const struct traffic_forecast *announcement)
{
    const struct fabric *fabric = forecasts->flows->network->fabric;
    const struct forecaster_settings *settings = &forecasts->settings;
    const double longest = FORECAST_MAX_TIME;
    /* The same for each revision, so that a revision never corrects the error. */
    uint64_t draw = mix64(text_hash(forecasts->seed, announcement->job) + announcement->id);
    struct forecast forecast = {
        .kind = announcement->bytes ? FORECAST_TRANSFER : FORECAST_WITHDRAW,
        .id = announcement->id,
        .revision = announcement->revision,
        .source = address_of(fabric, announcement->source),
        .destination = address_of(fabric, announcement->destination),
        .priority = announcement->priority,
        .confidence = announcement->confidence,
        .bytes = (uint64_t)distort((double)announcement->bytes, settings->size_error, draw & 1, 1,
                                   FORECAST_MAX_BYTES),
        .start = (int64_t)distort((double)announcement->start, settings->time_error, draw & 2,
                                  -longest, longest),
        .duration = (tick_t)distort((double)announcement->duration, settings->time_error, draw & 2,
                                    0, longest),
    };

    if (settings->untimed) {
        forecast.id = (uint64_t)announcement->source << 32 | announcement->destination;
        forecast.revision = 0;
        forecast.start = 0;
        forecast.duration = FORECAST_MAX_TIME;
    }
    name_job(forecast.job, announcement->job);
    return forecast;
}

static void receive(void *context, const struct traffic_forecast *announcement)
{
    struct forecasts *forecasts = context;
    struct network *network = forecasts->flows->network;
    struct forecast forecast = forecast_of(forecasts, announcement);
    struct error counted;

    forecasts->sent++;
    for (uint32_t i = 0; i < network->fabric->leaf_count; i++) {
        if (!forecasts->leaves[i])
            continue;
        if (random_unit(&forecasts->random) < forecasts->settings.loss) {
            forecasts->lost++;
            continue;
        }
        planner_submit(forecasts->leaves[i], &forecast, network_now(network), &counted);
    }
}

static void announce(void *context)
{
    struct forecasts *forecasts = context;
    struct flows *flows = forecasts->flows;

    traffic_announce(flows->traffic, network_now(flows->network),
                     &(struct traffic_forecast_sink){receive, forecasts});
    timer_set(flows->network, &forecasts->timer, traffic_next_forecast_time(flows->traffic));
}

int forecasts_init(struct forecasts *forecasts, const struct ini *ini, struct flows *flows,
                   struct switch_controller *controllers, uint64_t seed, struct error *error)
{
    struct network *network = flows->network;
    const struct fabric *fabric = network->fabric;

    *forecasts = (struct forecasts){.flows = flows, .seed = seed, .random = {seed}};

    int result = settings_load(forecaster_setting_table, ini, ini_section(ini, "forecaster"),
                               &forecasts->settings, error);
    for (uint32_t i = 0; i < fabric->leaf_count && !result; i++) {
        struct sw *sw = network->stations[fabric->switches[i]].sw;

        if (!sw_config(sw)->listener.enabled)
            continue;
        if (!forecasts->leaves)
            forecasts->leaves = calloc(fabric->leaf_count, sizeof(struct control_loop *));
        if (!forecasts->leaves)
            return error_no_memory(error);
        forecasts->leaves[i] = &controllers[i].loop;
    }
    if (forecasts->leaves) {
        timer_init(&forecasts->timer, announce, forecasts);
        timer_set(network, &forecasts->timer, 0);
        flows->forecast_timer = &forecasts->timer;
    }
    return result;
}

void forecasts_release(struct forecasts *forecasts)
{
    free(forecasts->leaves);
    free(forecasts->extras);
}

const struct planner *forecasts_planner(const struct forecasts *forecasts, uint32_t leaf)
{
    return forecasts->leaves && forecasts->leaves[leaf] ? planner_of(forecasts->leaves[leaf])
                                                        : NULL;
}

int forecasts_finish(struct forecasts *forecasts, struct results *results, struct error *error)
{
    struct worker_stats sum = {0};
    uint64_t refused = 0, plans = 0, judged = 0, missed = 0;
    double trust = 1;

    if (!forecasts->leaves)
        return 0;
    for (uint32_t leaf = 0; leaf < forecasts->flows->network->fabric->leaf_count; leaf++) {
        const struct planner *planner = forecasts_planner(forecasts, leaf);

        if (!planner)
            continue;
        worker_stats_add_all(planner->sw, &sum);
        for (uint32_t i = 0; i < planner->timeline.job_count; i++) {
            const struct trust_stats *record = &planner->timeline.jobs[i]->record;

            judged += record->judged;
            missed += record->missed;
            trust = fmin(trust, trust_of(record));
        }
        refused += planner->refused;
        plans = max_u64(plans, announced_plan_stats_read(planner->sw).changes);
    }

    const struct named_count own[] = {
        {"forecasts", forecasts->sent},
        {"forecasts_lost", forecasts->lost},
        {"forecasts_refused", refused},
        {"forecasts_judged", judged},
        {"forecasts_missed", missed},
        {"least_trust_percent", (uint64_t)lround(100 * trust)},
        {"plans", plans},
        {"planned_qps", sum.counters.planned},
        {"strayed_qps", sum.counters.deviations},
        {"incasts", sum.counters.incasts},
    };
    forecasts->extras = calloc(results->extra_count + ARRAY_SIZE(own), sizeof(*own));
    if (!forecasts->extras)
        return error_no_memory(error);
    memcpy(forecasts->extras, results->extras, results->extra_count * sizeof(*own));
    memcpy(forecasts->extras + results->extra_count, own, sizeof(own));
    results->extras = forecasts->extras;
    results->extra_count += ARRAY_SIZE(own);
    return 0;
}
