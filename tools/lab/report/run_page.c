#include "tools/lab/report/run_page.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "tools/common/cell.h"
#include "tools/common/link_plots.h"
#include "tools/common/page.h"

static void write_flows(FILE *out, const struct report_data *data)
{
    struct sheet_range sizes = sheet_rows(&data->sheets[SHEET_SIZES]);
    struct line_plot by_size = {
        .head = {"slowdown", "Slowdown by flow size"}, .x = size_axis, .y = slowdown_axis};
    struct line_plot cdf = {
        .head = {"cdf", "Distribution of slowdown"}, .x = slowdown_axis, .y = flow_share_axis};

    plot_add(&by_size,
             (struct plot_line){"mean", NULL, sizes, SIZES_BYTES, SIZES_MEAN, 0, LINE_POINTS});
    plot_add(&by_size,
             (struct plot_line){"median", NULL, sizes, SIZES_BYTES, SIZES_MEDIAN, 2, LINE_POINTS});
    plot_add(&by_size, (struct plot_line){"99th percentile", NULL, sizes, SIZES_BYTES, SIZES_P99, 1,
                                          LINE_POINTS});
    plot_add(&cdf, (struct plot_line){.rows = sheet_rows(&data->sheets[SHEET_CDF]),
                                      .x = CDF_SLOWDOWN,
                                      .y = CDF_SHARE});

    page_open_section(out, "Flows");
    if (!sizes.count)
        page_element(out, "p", "No flow finished.");
    page_lines(out, &by_size,
               "Slowdown is a flow's completion time over its time on an empty fabric. Each point "
               "holds the flows within a factor of two in size.");
    page_lines(out, &cdf, "Flows that did not finish are in neither plot.");
    page_close_section(out);
}

static void write_iterations(FILE *out, const struct report_data *data)
{
    struct sheet_range rows = {.sheet = &data->sheets[SHEET_ITERATIONS]};
    struct line_plot network = {.head = {"communication", "Communication time of each iteration"},
                                .x = iteration_axis,
                                .y = communication_axis};
    struct line_plot whole = {.head = {"iterations", "Time of each iteration"},
                              .x = iteration_axis,
                              .y = {.label = "Iteration time", .unit = UNIT_NS}};

    if (!rows.sheet->row_count)
        return;
    for (unsigned i = 0; i < PLOT_COLORS && rows_next_name(&rows); i++) {
        const char *name = rows_name(rows);

        plot_add(&network, (struct plot_line){name, NULL, rows, ITERATION_NUMBER,
                                              ITERATION_COMMUNICATION, i, LINE_POINTS});
        plot_add(&network, (struct plot_line){name, "bound", rows, ITERATION_NUMBER,
                                              ITERATION_BOUND, i, LINE_DASHED});
        plot_add(&whole, (struct plot_line){name, NULL, rows, ITERATION_NUMBER, ITERATION_TIME, i,
                                            LINE_POINTS});
    }
    page_open_section(out, "Training");
    page_lines(out, &network, "The bound is the least that link capacity allows.");
    page_lines(out, &whole, "Compute and communication together, for up to eight jobs.");
    page_close_section(out);
}

static void write_heading(FILE *out, const json_t *summary)
{
    const char *title = json_get_text(summary, "title");
    const char *diagnosis = json_get_text(summary, "diagnosis");
    double switches = json_get_number(summary, "switches");
    char *seed = cell_text("seed", json_object_get(summary, "seed"));

    page_open(out, *title ? title : "Lab run");
    fprintf(out, "<p>%.0f hosts and %.0f switch%s, for %s, with seed %s.</p>\n",
            json_get_number(summary, "hosts"), switches, switches == 1 ? "" : "es",
            value_label(UNIT_NS, json_get_number(summary, "simulated_ns")).text, seed ? seed : "?");
    free(seed);
    if (*diagnosis)
        page_element(out, "pre class=\"alarm\"", diagnosis);
}

int run_page_write(FILE *out, const struct report_data *data, const char *configuration)
{
    json_t *shown = summary_tables(data->summary);

    if (!shown)
        return -ENOMEM;

    json_t *links = page_detach_table(shown, LINKS_TITLE);
    write_heading(out, data->summary);
    page_tiles(out, shown);
    page_tables(out, shown);
    write_iterations(out, data);
    write_flows(out, data);
    link_plots_write(out, data);
    page_tables(out, links);
    page_element(out, "h2", "To repeat this run");
    page_command(out, data->summary);
    fputs("<details><summary>The configuration in force</summary>\n", out);
    page_element(out, "pre", configuration);
    fputs("</details>\n", out);
    page_close(out);
    json_decref(links);
    json_decref(shown);
    return 0;
}
