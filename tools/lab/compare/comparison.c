#include "tools/lab/compare/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/escape.h"
#include "tools/common/plot.h"

const struct compared_metric compared_metrics[] = {
    {"flows", "Flows", UNIT_WHOLE, NULL},
    {"completed", "Completed flows", UNIT_WHOLE, NULL},
    {"communication_ns", "Communication per iteration", UNIT_NS, "communication_ns"},
    {"iteration_ns", "Iteration time", UNIT_NS, NULL},
    {"bound_ns", "Bound on communication", UNIT_NS, NULL},
    {"mean_slowdown", "Mean slowdown", UNIT_NONE, "slowdown"},
    {"median_slowdown", "Median slowdown", UNIT_NONE, NULL},
    {"p99_slowdown", "99th percentile slowdown", UNIT_NONE, "p99"},
    {"end_ns", "End of the last flow", UNIT_NS, "end_ns"},
    {"goodput_bps", "Goodput", UNIT_BPS, "goodput_bps"},
    {"mean_queue_bytes", "Mean queue of the fullest link", UNIT_BYTES, "queue_bytes"},
    {"peak_queue_bytes", "Peak queue", UNIT_BYTES, NULL},
    {"pauses", "Pauses", UNIT_WHOLE, "pauses"},
    {"paused_ns", "Paused time", UNIT_NS, NULL},
    {"marks", "ECN marks", UNIT_WHOLE, NULL},
    {"drops", "Drops", UNIT_WHOLE, "drops"},
    {"reordered", "Reordered frames", UNIT_WHOLE, "reordered"},
    {"retransmitted", "Retransmitted frames", UNIT_WHOLE, NULL},
    {0},
};

int comparison_add(struct comparison *comparison, const struct compared_run *run, const char *path,
                   struct error *error)
{
    struct compared_run *added = &comparison->runs[comparison->count];

    *added = *run;
    added->plotted = comparison->for_plots && !run->repeats && comparison->plotted < PLOT_COLORS;

    int result = report_data_load(path, added->plotted, &added->data, error);
    if (result) {
        report_data_free(&added->data);
        return result;
    }
    comparison->plotted += added->plotted;
    comparison->count++;
    return 0;
}

void comparison_free(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++)
        report_data_free(&comparison->runs[i].data);
    free(comparison->runs);
}

static bool any_has(const struct comparison *comparison, const char *key)
{
    for (size_t i = 0; i < comparison->count; i++) {
        if (json_object_get(comparison->runs[i].data.summary, key))
            return true;
    }
    return false;
}

static json_t *start_row(const struct compared_run *run)
{
    return json_pack("{so sO*}", "name", json_text(run->name), "settings", run->settings);
}

static json_t *run_row(const struct compared_run *run, const json_t *keys)
{
    const json_t *summary = run->data.summary;
    json_t *row = start_row(run), *key;
    size_t index;

    json_object_set_new(row, "folder", json_text(run->folder));
    json_object_set(row, "seed", json_object_get(summary, "seed"));
    json_object_set_new(row, "outcome", json_text(json_get_text(summary, "outcome")));
    json_array_foreach (keys, index, key) {
        json_t *value = json_object_get(summary, json_string_value(key));

        json_object_set(row, json_string_value(key), json_is_number(value) ? value : json_null());
    }
    if (json_is_array(json_object_get(summary, "traffic")))
        json_object_set(row, "traffic", json_object_get(summary, "traffic"));
    return row;
}

/* If any run lacks the metric, the mean is null, and not a mean of fewer seeds. */
static void put_mean(json_t *row, const char *key, const struct compared_run *runs, size_t count)
{
    double sum = 0, least = INFINITY, most = -INFINITY;

    for (size_t i = 0; i < count; i++) {
        double value = json_get_number(runs[i].data.summary, key);

        sum += value;
        least = fmin(least, value);
        most = fmax(most, value);
    }
    json_object_set_new(row, key, json_measure(key, sum / (double)count));
    json_object_set_new(json_object_get(row, "least"), key, json_measure(key, least));
    json_object_set_new(json_object_get(row, "most"), key, json_measure(key, most));
}

static json_t *mean_row(const struct compared_run *runs, size_t count, const json_t *keys)
{
    json_t *row = start_row(runs), *key;
    size_t index;

    json_object_update_new(row,
                           json_pack("{sI s{} s{}}", "seeds", (json_int_t)count, "least", "most"));
    json_array_foreach (keys, index, key)
        put_mean(row, json_string_value(key), runs, count);
    return row;
}

/* A ratio to zero is null. */
static void add_ratios(json_t *rows, const json_t *keys)
{
    json_t *row, *key;
    size_t index, column;

    json_array_foreach (rows, index, row) {
        json_t *ratios = json_object();

        json_array_foreach (keys, column, key) {
            const char *name = json_string_value(key);
            double first = json_get_number(json_array_get(rows, 0), name);

            json_object_set_new(ratios, name,
                                json_measure("", first ? json_get_number(row, name) / first : NAN));
        }
        json_object_set_new(row, "ratios", ratios);
    }
}

json_t *comparison_json(const struct comparison *comparison)
{
    json_t *keys = json_array(), *runs = json_array(), *means = json_array();
    bool failed = false, pooled = false;

    for (const struct compared_metric *metric = compared_metrics; metric->key; metric++) {
        if (any_has(comparison, metric->key))
            failed |= json_array_append_new(keys, json_string(metric->key)) != 0;
    }
    for (size_t i = 0, first = 0; i < comparison->count; i++) {
        failed |= json_array_append_new(runs, run_row(&comparison->runs[i], keys)) != 0;
        pooled |= comparison->runs[i].repeats;
        if (i + 1 < comparison->count && comparison->runs[i + 1].repeats)
            continue;
        failed |= json_array_append_new(
                      means, mean_row(&comparison->runs[first], i + 1 - first, keys)) != 0;
        first = i + 1;
    }
    add_ratios(runs, keys);
    add_ratios(means, keys);

    json_t *json =
        failed ? NULL : json_pack("{sO sO*}", "runs", runs, "means", pooled ? means : NULL);
    json_decref(keys);
    json_decref(runs);
    json_decref(means);
    return json;
}

json_t *comparison_rows(const json_t *json)
{
    json_t *means = json_object_get(json, "means");

    return means ? means : json_object_get(json, "runs");
}

static bool differs(const json_t *rows, const char *key, const json_t *usual)
{
    json_t *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        if (json_object_get(row, key) && !json_equal(json_object_get(row, key), usual))
            return true;
    }
    return false;
}

/* Chooses the columns before the metrics, leaving out uninformative ones. `keys` ends with null. */
static void choose_leading(const json_t *rows, const char **keys)
{
    json_t *first = json_array_get(rows, 0), *finished = json_string("finished");

    *keys++ = "name";
    if (differs(rows, "seed", json_object_get(first, "seed")))
        *keys++ = "seed";
    if (differs(rows, "outcome", finished))
        *keys++ = "outcome";
    if (json_object_get(first, "seeds"))
        *keys++ = "seeds";
    if (differs(rows, "flows", json_object_get(first, "completed")))
        *keys++ = "flows";
    *keys++ = "completed";
    *keys = NULL;
    json_decref(finished);
}

static json_t *figures_table(const json_t *rows)
{
    json_t *table = json_array(), *row;
    const char *leading[8];
    size_t index;

    choose_leading(rows, leading);
    json_array_foreach (rows, index, row) {
        json_t *shown = json_pick(row, leading);

        for (const struct compared_metric *metric = compared_metrics; metric->key; metric++)
            json_object_set(shown, metric->brief, json_object_get(row, metric->key));
        json_array_append_new(table, shown);
    }
    return table;
}

/* A ratio has no unit, so its key loses the suffix by which the table would scale it. */
static void show_ratio(json_t *shown, const struct compared_metric *metric, double ratio)
{
    json_object_setn_new(shown, metric->brief, strcspn(metric->brief, "_"),
                         isnan(ratio) ? json_null() : json_real(round(ratio * 1000) / 1000));
}

static json_t *ratios_table(const json_t *rows)
{
    json_t *table = json_array(), *first = json_array_get(rows, 0), *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        json_t *shown = json_pick(row, (const char *[]){"name", NULL});

        for (const struct compared_metric *metric = compared_metrics; metric->key; metric++) {
            if (metric->brief && json_get_number(first, metric->key) > 0)
                show_ratio(shown, metric,
                           json_get_number(json_object_get(row, "ratios"), metric->key));
        }
        json_array_append_new(table, shown);
    }
    return table;
}

/* A row for each source of traffic, since a run's totals hide a victim flow or a single job. */
static json_t *traffic_table(const json_t *runs)
{
    static const char *const keys[] = {"completed",   "mean_slowdown", "p99_slowdown",
                                       "mean_fct_ns", "goodput_bps",   NULL};
    bool seeded = differs(runs, "seed", json_object_get(json_array_get(runs, 0), "seed"));
    json_t *table = json_array(), *run, *source;
    size_t index, at;

    json_array_foreach (runs, index, run) {
        const json_t *sources = json_object_get(run, "traffic");

        if (json_array_size(sources) < 2)
            continue;
        json_array_foreach (sources, at, source) {
            json_t *row = json_pick(run, (const char *[]){"name", seeded ? "seed" : NULL, NULL});

            json_object_set(row, "traffic", json_object_get(source, "name"));
            json_object_update_new(row, json_pick(source, keys));
            json_array_append_new(table, row);
        }
    }
    return table;
}

json_t *comparison_tables(const json_t *json)
{
    json_t *runs = json_object_get(json, "runs"), *rows = comparison_rows(json);
    json_t *tables =
        json_pack("{so so}", "traffic", traffic_table(runs), "runs", figures_table(runs));

    if (!json_array_size(json_object_get(tables, "traffic")))
        json_object_del(tables, "traffic");
    if (json_object_get(json, "means"))
        json_object_set_new(tables, "means over seeds", figures_table(rows));
    if (json_array_size(rows) > 1)
        json_object_set_new(tables, "ratios to the first", ratios_table(rows));
    return tables;
}
