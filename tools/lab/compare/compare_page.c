#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "tools/common/page.h"
#include "tools/lab/compare/comparison.h"

#define MAX_BARS 64
#define MAX_COMMANDS 64
#define RANK_COLUMN (SHEET_MAX_COLUMNS - 1) /* unused by links.csv */

/* A plot with one line from each run. */
struct overlay {
    struct plot_head head;
    const struct axis_spec *x, *y;
    enum sheet_id sheet;
    unsigned x_column, y_column;
    enum line_style style;
    const char *caption;
};

static const struct axis_spec rank_axis = {"Links, busiest first", UNIT_WHOLE, .tight = true};

static const struct overlay overlays[] = {
    {{"communication", "Communication time of each iteration"},
     &iteration_axis,
     &communication_axis,
     SHEET_ITERATIONS,
     ITERATION_NUMBER,
     ITERATION_COMMUNICATION,
     LINE_POINTS,
     "The first job of each run."},
    {{"slowdown", "Mean slowdown by flow size"},
     &size_axis,
     &slowdown_axis,
     SHEET_SIZES,
     SIZES_BYTES,
     SIZES_MEAN,
     LINE_POINTS,
     "Slowdown is a flow's completion time over its time on an empty fabric."},
    {{"p99", "99th percentile slowdown by flow size"},
     &size_axis,
     &slowdown_axis,
     SHEET_SIZES,
     SIZES_BYTES,
     SIZES_P99,
     LINE_POINTS,
     "Each point holds the flows within a factor of two."},
    {{"cdf", "Distribution of slowdown"},
     &slowdown_axis,
     &flow_share_axis,
     SHEET_CDF,
     CDF_SLOWDOWN,
     CDF_SHARE,
     LINE_PLAIN,
     "Of the flows that finished."},
    {{"queue", "Longest queue in the fabric"},
     &time_axis,
     &queue_axis,
     SHEET_FABRIC,
     FABRIC_START,
     FABRIC_LONGEST,
     LINE_STEPS,
     "In each stretch of time, whichever link has the most waiting."},
    {{"pauses", "Links paused by PFC"},
     &time_axis,
     &paused_axis,
     SHEET_FABRIC,
     FABRIC_START,
     FABRIC_PAUSED,
     LINE_STEPS,
     "A link that is paused for half of the time counts as a half."},
    {{"use", "Use of every link"},
     &rank_axis,
     &use_axis,
     SHEET_LINKS,
     RANK_COLUMN,
     LINKS_USE,
     LINE_PLAIN,
     "The more level a tier's part of the line, the better its load is spread."},
};

static int by_use(const void *left, const void *right)
{
    double a = ((const double *)left)[LINKS_USE], b = ((const double *)right)[LINKS_USE];

    return (a < b) - (a > b);
}

/* The links from the busiest down, with ranks for names. */
static struct sheet rank_links(const struct sheet *links)
{
    struct sheet ranked = {.schema = links->schema};

    for (size_t i = 0; i < links->row_count; i++) {
        if (!isnan(links->rows[i][LINKS_USE]))
            sheet_add(&ranked, NULL, links->rows[i]);
    }
    if (ranked.row_count)
        qsort(ranked.rows, ranked.row_count, sizeof(*ranked.rows), by_use);
    for (size_t i = 0; i < ranked.row_count; i++)
        ranked.rows[i][RANK_COLUMN] = (double)i + 1;
    return ranked;
}

static void write_overlay(FILE *out, const struct comparison *comparison,
                          const struct overlay *overlay)
{
    struct line_plot plot = {.head = overlay->head, .x = *overlay->x, .y = *overlay->y};
    struct sheet ranked[PLOT_COLORS] = {0};
    unsigned color = 0;
    bool worth_plotting =
        false; /* false for single points, which the bars show, and for all zeros */

    for (size_t i = 0; i < comparison->count; i++) {
        const struct compared_run *run = &comparison->runs[i];
        struct sheet_range rows = {.sheet = &run->data.sheets[overlay->sheet]};

        if (!run->plotted)
            continue;
        if (overlay->sheet == SHEET_LINKS) {
            ranked[color] = rank_links(rows.sheet);
            rows.sheet = &ranked[color];
        }
        rows_next_name(&rows);
        worth_plotting |= rows.count > 1 && rows_sum(rows, overlay->y_column) != 0;
        plot_add(&plot, (struct plot_line){run->name, NULL, rows, overlay->x_column,
                                           overlay->y_column, color++, overlay->style});
    }
    if (worth_plotting)
        page_lines(out, &plot, overlay->caption);
    while (color)
        sheet_free(&ranked[--color]);
}

static void write_bars(FILE *out, const json_t *json, const struct compared_metric *metric)
{
    const json_t *rows = comparison_rows(json);
    size_t count = min_u64(json_array_size(rows), MAX_BARS);
    struct axis_spec axis = {.label = metric->label, .unit = metric->unit};
    struct bar bars[MAX_BARS];
    bool any = false;

    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);

        bars[i] = (struct bar){
            .name = json_get_text(row, "name"),
            .value = json_get_number(row, metric->key),
            .least = json_get_number(json_object_get(row, "least"), metric->key),
            .most = json_get_number(json_object_get(row, "most"), metric->key),
            .color = count <= PLOT_COLORS ? i : 0,
        };
        any |= bars[i].value > 0;
    }
    if (!any)
        return;
    page_open_figure(out);
    plot_bars(out, &(struct plot_head){metric->key, metric->label}, &axis, bars, count);
    page_close_figure(
        out,
        json_object_get(json, "means") ? "The mean over seeds, with the least and the most." : "",
        COMPARISON_TABLE);
}

static void write_commands(FILE *out, const struct comparison *comparison)
{
    page_element(out, "h2", "To repeat these runs");
    for (size_t i = 0, shown = 0; i < comparison->count && shown < MAX_COMMANDS; i++) {
        if (comparison->runs[i].repeats)
            continue;
        page_element(out, "p class=\"name\"", comparison->runs[i].name);
        page_command(out, comparison->runs[i].data.summary);
        shown++;
    }
}

static void write_diagnoses(FILE *out, const struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++) {
        const char *diagnosis = json_get_text(comparison->runs[i].data.summary, "diagnosis");

        if (!*diagnosis)
            continue;
        page_element(out, "p class=\"name\"", comparison->runs[i].folder);
        page_element(out, "pre class=\"alarm\"", diagnosis);
    }
}

int compare_page_write(FILE *out, const struct comparison *comparison, const json_t *json)
{
    size_t row_count = json_array_size(comparison_rows(json));
    json_t *tables = comparison_tables(json);

    if (!tables)
        return -ENOMEM;

    json_t *seeds = json_object_get(json, "means") ? page_detach_table(tables, "runs") : NULL;
    json_t *traffic = page_detach_table(tables, "traffic");
    page_open(out, "Comparison of lab runs");
    if (json_object_get(json, "means"))
        page_element(out, "p", "Lines show the first seed of each combination.");
    if (row_count > PLOT_COLORS)
        fprintf(out, "<p>Lines show the first %d of the %zu, and bars at most %d.</p>\n",
                PLOT_COLORS, row_count, MAX_BARS);
    page_tables(out, tables);
    write_diagnoses(out, comparison);
    page_open_section(out, "In detail");
    for (size_t i = 0; i < ARRAY_SIZE(overlays); i++)
        write_overlay(out, comparison, &overlays[i]);
    page_close_section(out);
    page_open_section(out, "In total");
    for (const struct compared_metric *metric = compared_metrics; metric->key; metric++) {
        if (metric->brief)
            write_bars(out, json, metric);
    }
    page_close_section(out);
    page_tables(out, traffic);
    page_tables(out, seeds);
    write_commands(out, comparison);
    page_close(out);
    json_decref(traffic);
    json_decref(seeds);
    json_decref(tables);
    return 0;
}
