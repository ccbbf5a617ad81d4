/* summary.json. Its keys are released: add to them, change none. */
#include <math.h>
#include <stdlib.h>

#include "tools/common/escape.h"
#include "tools/lab/report/links.h"
#include "tools/lab/report/report_data.h"

#define LISTED_LINKS 8

static const char *const outcome_names[] = {
    [OUTCOME_FINISHED] = "finished",       [OUTCOME_TIME_LIMIT] = "time_limit",
    [OUTCOME_STOPPED] = "stopped",         [OUTCOME_DEADLOCK] = "deadlock",
    [OUTCOME_INTERRUPTED] = "interrupted",
};

/* A JSON object being filled. Running out of memory, here or in a nested object, sets `*failed`. */
struct object {
    json_t *json;
    bool *failed;
};

struct flow_totals {
    size_t flows;
    double delivered_bytes;
    tick_t first_start, last_end;
};

static void put(struct object object, const char *key, json_t *value)
{
    *object.failed |= json_object_set_new(object.json, key, value) != 0;
}

static void put_count(struct object object, const char *key, uint64_t count)
{
    put(object, key, json_integer((json_int_t)count));
}

static void put_measure(struct object object, const char *key, double value)
{
    put(object, key, json_measure(key, value));
}

static json_t *put_list(struct object object, const char *key)
{
    put(object, key, json_array());
    return json_object_get(object.json, key);
}

static struct object add_row(struct object parent, json_t *list, const char *name)
{
    struct object row = {json_object(), parent.failed};

    if (json_array_append_new(list, row.json))
        row.json = NULL;
    put(row, "name", json_text(name));
    return row;
}

static void flow_totals_add(struct flow_totals *totals, const struct flow_result *flow,
                            tick_t run_end)
{
    bool finished = flow_finished(flow);

    totals->first_start = totals->flows++ ? min_u64(totals->first_start, flow->start) : flow->start;
    totals->last_end = max_u64(totals->last_end, finished ? flow->start + flow->duration : run_end);
    totals->delivered_bytes += (double)(finished ? flow->bytes : flow->delivered_bytes);
}

static void put_flows(struct object object, const struct flow_totals *totals,
                      const struct slowdown_stats *stats)
{
    double seconds = (double)sub_floor(totals->last_end, totals->first_start) / TICKS_PER_S;

    put_count(object, "flows", totals->flows);
    put_count(object, "completed", stats->count);
    put_measure(object, "mean_slowdown", stats->mean);
    put_measure(object, "median_slowdown", stats->median);
    put_measure(object, "p99_slowdown", stats->p99);
    put_measure(object, "max_slowdown", stats->max);
    put_measure(object, "mean_fct_ns", stats->mean_fct_ns);
    put_count(object, "end_ns", whole_ns(totals->last_end));
    put_measure(object, "delivered_bytes", totals->delivered_bytes);
    put_measure(object, "goodput_bps", seconds ? 8 * totals->delivered_bytes / seconds : 0);
}

static void put_all_flows(struct object summary, const struct results *results,
                          const struct slowdown_ranking *ranking)
{
    struct slowdown_stats *stats = ranking_stats(ranking, NULL, 1);
    struct flow_totals totals = {0};

    for (size_t i = 0; i < results->flow_count; i++)
        flow_totals_add(&totals, &results->flows[i], results->end);
    if (stats)
        put_flows(summary, &totals, stats);
    *summary.failed |= !stats;
    free(stats);
}

static size_t group_of(const struct flow_result *flow)
{
    return flow->group;
}

static void put_groups(struct object summary, const struct results *results,
                       const struct slowdown_ranking *ranking)
{
    struct slowdown_stats *class_stats = ranking_stats(ranking, group_of, results->group_count);
    struct flow_totals *group_totals = calloc(results->group_count + 1, sizeof(*group_totals));
    json_t *list = put_list(summary, "traffic");

    if (class_stats && group_totals) {
        for (size_t i = 0; i < results->flow_count; i++)
            flow_totals_add(&group_totals[min_u64(results->flows[i].group, results->group_count)],
                            &results->flows[i], results->end);
        for (size_t i = 0; i < results->group_count; i++)
            put_flows(add_row(summary, list, results->groups[i]), &group_totals[i],
                      &class_stats[i]);
    }
    *summary.failed |= !class_stats || !group_totals;
    free(class_stats);
    free(group_totals);
}

static void put_iteration_means(struct object object, const struct job_result *jobs, size_t count)
{
    double iterations = 0, duration = 0, communication = 0, bound = 0;

    for (const struct job_result *job = jobs; job < jobs + count; job++) {
        for (size_t i = 0; i < job->iteration_count; i++) {
            iterations++;
            duration += (double)job->iterations[i].duration;
            communication += (double)job->iterations[i].communication;
            bound += (double)job->iterations[i].bound;
        }
    }

    double divisor = iterations ? iterations * TICKS_PER_NS : NAN;
    put_count(object, "iterations", (uint64_t)iterations);
    put_measure(object, "iteration_ns", duration / divisor);
    put_measure(object, "communication_ns", communication / divisor);
    put_measure(object, "bound_ns", bound / divisor);
}

static void put_parallel_groups(struct object row, const struct job_result *job)
{
    json_t *list = put_list(row, "groups");

    for (size_t i = 0; i < job->group_count; i++) {
        struct object group = add_row(row, list, job->groups[i].name);

        put_count(group, "ranks", job->groups[i].ranks);
        put_count(group, "bytes", job->groups[i].bytes);
        put_count(group, "fabric_bytes", job->groups[i].fabric_bytes);
    }
}

static void put_jobs(struct object summary, const struct results *results)
{
    json_t *list = put_list(summary, "jobs");

    for (size_t i = 0; i < results->job_count; i++) {
        const struct job_result *job = &results->jobs[i];
        struct object row = add_row(summary, list, job->name);

        put_iteration_means(row, job, 1);
        put_parallel_groups(row, job);
    }
}

static void put_queues(struct object summary, const struct results *results)
{
    struct busy_links busy = links_busiest(results, BY_QUEUE);
    uint64_t peak_bytes = 0;

    for (size_t i = 0; i < results->link_count; i++)
        peak_bytes = max_u64(peak_bytes, results->links[i].peak_queue_bytes);
    put_measure(summary, "mean_queue_bytes", busy.count ? busy.links[0]->mean_queue_bytes : 0);
    put_count(summary, "peak_queue_bytes", peak_bytes);
}

static void put_links(struct object summary, const struct results *results)
{
    const struct link_result *links[LISTED_LINKS];
    size_t count = links_select_busiest(results, links, ARRAY_SIZE(links));
    json_t *list = put_list(summary, "busiest_links");

    for (size_t i = 0; i < count; i++) {
        struct object row = add_row(summary, list, links[i]->name);

        put_count(row, "speed_bps", links[i]->speed_bps);
        put_measure(row, "use", links[i]->use);
        put_measure(row, "mean_queue_bytes", links[i]->mean_queue_bytes);
        put_count(row, "peak_queue_bytes", links[i]->peak_queue_bytes);
        put_count(row, "pauses", links[i]->pauses);
        put_count(row, "paused_ns", whole_ns(links[i]->paused));
        put_count(row, "marks", links[i]->marks);
        put_count(row, "drops", links[i]->drops);
    }
}

static void put_totals(struct object summary, const struct results *results)
{
    const struct result_totals *totals = &results->totals;
    uint64_t drops = 0;

    for (size_t i = 0; i < results->drop_count; i++)
        drops += results->drops[i].count;
    put_count(summary, "data_frames", totals->data_frames);
    put_count(summary, "drops", drops);
    put_count(summary, "reordered", totals->reordered);
    put_count(summary, "naks", totals->naks);
    put_count(summary, "timeouts", totals->timeouts);
    put_count(summary, "retransmitted", totals->retransmitted);
    put_count(summary, "pauses", totals->pauses);
    put_count(summary, "paused_ns", whole_ns(totals->paused));
    put_count(summary, "marks", totals->marks);
    put_count(summary, "cnps", totals->cnps);
    for (size_t i = 0; i < results->extra_count; i++) {
        if (!json_object_get(summary.json, results->extras[i].name))
            put_count(summary, results->extras[i].name, results->extras[i].count);
    }
}

static void put_drop_reasons(struct object summary, const struct results *results)
{
    put(summary, "drop_reasons", json_object());

    struct object reasons = {json_object_get(summary.json, "drop_reasons"), summary.failed};
    for (size_t i = 0; i < results->drop_count; i++) {
        if (results->drops[i].count)
            put_count(reasons, results->drops[i].name, results->drops[i].count);
    }
}

static void put_setup(struct object summary, const struct results *results)
{
    put(summary, "title", json_text(results->title));
    put(summary, "version", json_string(ROCESW_VERSION));

    json_t *arguments = put_list(summary, "arguments");
    for (size_t i = 0; i < results->argument_count; i++)
        *summary.failed |= json_array_append_new(arguments, json_text(results->arguments[i])) != 0;

    /* jansson's integers are signed, and a seed must come back exactly. */
    if (results->seed > INT64_MAX)
        put(summary, "seed", json_sprintf("%llu", (unsigned long long)results->seed));
    else
        put_count(summary, "seed", results->seed);
    put_count(summary, "hosts", results->host_count);
    put_count(summary, "switches", results->switch_count);
    put(summary, "outcome", json_string(outcome_names[results->outcome]));
    put(summary, "diagnosis", json_text(results->diagnosis));
    put_count(summary, "simulated_ns", whole_ns(results->end));
}

json_t *summary_make(const struct results *results, const struct slowdown_ranking *ranking)
{
    bool failed = false;
    struct object summary = {json_object(), &failed};

    put_setup(summary, results);
    put_all_flows(summary, results, ranking);
    if (results->job_count)
        put_iteration_means(summary, results->jobs, results->job_count);
    put_queues(summary, results);
    put_totals(summary, results);
    put_drop_reasons(summary, results);
    put_groups(summary, results, ranking);
    put_jobs(summary, results);
    put_links(summary, results);
    if (!failed)
        return summary.json;
    json_decref(summary.json);
    return NULL;
}
