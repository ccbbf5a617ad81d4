#include "tools/common/tuning_report.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/units.h"
#include "tools/common/cell.h"
#include "tools/common/escape.h"
#include "tools/common/files.h"
#include "tools/common/json.h"
#include "tools/common/plot.h"
#include "tools/common/report_files.h"
#include "tools/common/table.h"

#define FIXED_OUTPUTS 4
#define PLOT_WIDTH 640 /* of plot_lines, with one row of legend */
#define PLOT_HEIGHT 347

/* Users store history.csv: add columns at the end, and change none. */
static const char *const trial_columns[] = {
    "trial",          "round",       "kind",     "verdict", "score",
    "throughput_bps", "queue_bytes", "delay_ns", "paused",  "drops",
};
static const char *const group_columns[] = {
    "ecn_min_bytes",  "ecn_max_bytes", "ecn_probability", "alpha", "xon_offset_bytes",
    "headroom_bytes", "ecn",
};
static const char *const later_trial_columns[] = {"bystanders_paused", "step_ns", "p99_slowdown"};

struct fragment {
    const json_t *summary;
    const char *sections;
};

static void write_cell(FILE *out, const json_t *value, char end)
{
    if (json_is_string(value))
        csv_text(out, json_string_value(value));
    else if (json_is_number(value))
        fprintf(out, "%.15g", json_number_value(value));
    else if (json_is_boolean(value))
        fputs(bool_text(json_is_true(value)), out);
    fputc(end, out);
}

static void write_row(FILE *out, const json_t *trial, const char *group, const json_t *marks)
{
    for (size_t i = 0; i < ARRAY_SIZE(trial_columns); i++)
        write_cell(out, json_object_get(trial, trial_columns[i]), ',');
    csv_text(out, group);
    fputc(',', out);
    for (size_t i = 0; i < ARRAY_SIZE(group_columns); i++)
        write_cell(out, json_object_get(marks, group_columns[i]), ',');
    for (size_t i = 0; i < ARRAY_SIZE(later_trial_columns); i++)
        write_cell(out, json_object_get(trial, later_trial_columns[i]),
                   i + 1 < ARRAY_SIZE(later_trial_columns) ? ',' : '\n');
}

/* A row for each trial and each group that it changed. */
static int write_csv(FILE *out, const void *summary)
{
    json_t *trial, *marks;
    const char *group;
    size_t index;

    for (size_t i = 0; i < ARRAY_SIZE(trial_columns); i++)
        fprintf(out, "%s,", trial_columns[i]);
    fputs("group", out);
    for (size_t i = 0; i < ARRAY_SIZE(group_columns); i++)
        fprintf(out, ",%s", group_columns[i]);
    for (size_t i = 0; i < ARRAY_SIZE(later_trial_columns); i++)
        fprintf(out, ",%s", later_trial_columns[i]);
    fputc('\n', out);
    json_array_foreach (json_object_get(summary, "history"), index, trial) {
        json_t *groups = json_object_get(trial, "watermarks");

        if (!json_object_size(groups))
            write_row(out, trial, NULL, NULL);
        json_object_foreach (groups, group, marks)
            write_row(out, trial, group, marks);
    }
    return 0;
}

static int write_plot(FILE *out, const void *summary)
{
    static const struct sheet_schema schema = {.columns = {"trial", "queue", "throughput"}};
    static const char *const titles[] = {"Mean queue in each trial", "Throughput in each trial"};
    static const char *const ids[] = {"queue", "throughput"};
    struct sheet all = {.schema = &schema}, good = {.schema = &schema};
    const json_t *kept = json_object_get(summary, "start");
    json_t *trial;
    size_t index;

    json_array_foreach (json_object_get(summary, "history"), index, trial) {
        if (!strcmp(json_get_text(trial, "verdict"), "kept"))
            kept = trial;
        if (!isnan(json_get_number(trial, "score")))
            SHEET_ADD(&all, NULL, json_get_number(trial, "trial"),
                      json_get_number(trial, "queue_bytes"),
                      json_get_number(trial, "throughput_bps"));
        SHEET_ADD(&good, NULL, json_get_number(trial, "trial"),
                  json_get_number(kept, "queue_bytes"), json_get_number(kept, "throughput_bps"));
    }
    fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\">\n",
            PLOT_WIDTH, 2 * PLOT_HEIGHT);
    for (unsigned i = 0; i < ARRAY_SIZE(titles); i++) {
        struct line_plot plot = {
            .head = {ids[i], titles[i]},
            .x = {"trial", UNIT_WHOLE},
            .y = i ? (struct axis_spec){"throughput", UNIT_BPS, .tight = true}
                   : (struct axis_spec){"mean queue", UNIT_BYTES, .log = true},
        };

        plot_add(&plot,
                 (struct plot_line){"tried", NULL, sheet_rows(&all), 0, i + 1, 0, LINE_POINTS});
        plot_add(&plot,
                 (struct plot_line){"last good", NULL, sheet_rows(&good), 0, i + 1, 1, LINE_PLAIN});
        fprintf(out, "<g transform=\"translate(0 %u)\">\n", i * PLOT_HEIGHT);
        plot_lines(out, &plot);
        fputs("</g>\n", out);
    }
    fputs("</svg>\n", out);

    bool failed = all.failed || good.failed;
    sheet_free(&all);
    sheet_free(&good);
    return failed ? -ENOMEM : 0;
}

static int write_fragment(FILE *out, const void *subject)
{
    const struct fragment *fragment = subject;
    const json_t *summary = fragment->summary;

    fprintf(out, "; Watermarks from %.0f trials, with a score of %.1f. Load this after the rest.\n",
            json_get_number(summary, "trials"),
            json_get_number(json_object_get(summary, "best"), "score"));
    fputs(*fragment->sections ? fragment->sections : "; Nothing proved better than the start.\n",
          out);
    return 0;
}

/* A switch of the first release gives no tables. */
static int write_sonic(FILE *out, const void *summary)
{
    const json_t *tables = json_object_get(summary, "sonic");

    if (tables)
        return json_output(out, tables);
    fputs("{}\n", out);
    return 0;
}

/* The summary comes last, so that a script that waits for it finds the rest. */
static void list_fixed(const json_t *summary, struct output_file outputs[FIXED_OUTPUTS])
{
    outputs[0] = (struct output_file){"history.csv", write_csv, summary};
    outputs[1] = (struct output_file){"history.svg", write_plot, summary};
    outputs[2] = (struct output_file){"sonic.json", write_sonic, summary};
    outputs[3] = (struct output_file){SUMMARY_FILE, json_output, summary};
}

int tuning_prepare(const char *folder, struct error *error)
{
    struct output_file outputs[FIXED_OUTPUTS + 1] = {{.name = "best.ini"}};

    list_fixed(NULL, outputs + 1);
    return files_prepare(folder, outputs, ARRAY_SIZE(outputs), error);
}

int tuning_write(json_t *summary, json_t *fragments, const char *folder, struct error *error)
{
    size_t count = 0, most = json_object_size(fragments) + FIXED_OUTPUTS;
    struct output_file *outputs = calloc(most, sizeof(*outputs));
    struct fragment *each = calloc(most, sizeof(*each));
    int result = outputs && each && summary && fragments ? 0 : error_no_memory(error);
    const char *name;
    json_t *sections;

    if (!result) {
        json_object_foreach (fragments, name, sections) {
            each[count] = (struct fragment){summary, json_get_text(fragments, name)};
            outputs[count] = (struct output_file){name, write_fragment, &each[count]};
            count++;
        }
        list_fixed(summary, outputs + count);
        result = files_write(folder, outputs, most, error);
    }
    free(outputs);
    free(each);
    return result;
}

static const char *const measures[] = {
    "score",   "throughput_bps", "queue_bytes",  "paused",           "bystanders_paused",
    "step_ns", "mean_fct_ns",    "p99_slowdown", "communication_ns", NULL};

/* A row for the start and one for the best setting, of the whole or of one scenario. */
static void add_sides(json_t *rows, const json_t *result, json_t *scenario)
{
    static const char *const sides[] = {"start", "best"};

    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        json_t *row = json_pack("{sO* ss}", "scenario", scenario, "setting", sides[i]);

        json_object_update_new(row, json_pick(json_object_get(result, sides[i]), measures));
        json_array_append_new(rows, row);
    }
}

static json_t *interval_text(const json_t *interval)
{
    if (isnan(json_get_number(interval, "low")))
        return json_null();
    return json_sprintf("%.1f, within %.1f to %.1f (%.0f%% sure, from %.0f repeats)",
                        json_get_number(interval, "score"), json_get_number(interval, "low"),
                        json_get_number(interval, "high"),
                        100 * json_get_number(interval, "confidence"),
                        json_get_number(interval, "repeats"));
}

static json_t *figures_of(const json_t *summary)
{
    static const char *const figures[] = {
        "state",  "reason", "switch_count",  "method", "preset",       "nic",     "model_warning",
        "trials", "budget", "stopped_early", "trying", "time_left_ns", "tunings", "rolled_back",
        "drops",  NULL};
    json_t *shown = json_pick(summary, figures), *value;
    const char *key;
    void *next;

    json_object_set(shown, "objective",
                    json_object_get(json_object_get(summary, "objective"), "name"));
    json_object_set_new(shown, "score", interval_text(json_object_get(summary, "interval")));
    json_object_foreach_safe(shown, next, key,
                             value) if (json_is_null(value) || json_is_false(value))
        json_object_del(shown, key);
    return shown;
}

int tuning_print(json_t *status, struct error *error)
{
    static const char *const settings[] = {"group", "ports", "qps", "set", NULL};
    json_t *central = json_object_get(status, "central"), *summary = central ? central : status;
    json_t *shown = figures_of(status), *results = json_array(), *groups = json_array();
    json_t *scenarios = json_object_get(summary, "scenarios"), *each;
    size_t index;

    if (central) {
        json_object_set(shown, "central_state", json_object_get(central, "state"));
        if (*json_get_text(central, "reason"))
            json_object_set(shown, "central_reason", json_object_get(central, "reason"));
        json_object_update_missing_new(shown, figures_of(central));
    }
    json_array_foreach (scenarios, index, each)
        add_sides(results, each, json_object_get(each, "title"));
    if (!scenarios && json_get_number(summary, "trials") > 0)
        add_sides(results, summary, NULL);
    json_array_foreach (json_object_get(summary, "groups"), index, each) {
        if (json_is_true(json_object_get(each, "searched")))
            json_array_append_new(groups, json_pick(each, settings));
    }
    if (json_array_size(results))
        json_object_set(shown, "results", results);
    if (json_array_size(groups))
        json_object_set(shown, "groups", groups);

    int result = shown ? tables_print(shown, NULL, error) : error_no_memory(error);
    json_decref(shown);
    json_decref(results);
    json_decref(groups);
    return result;
}
