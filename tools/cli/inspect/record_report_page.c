#include "tools/cli/inspect/record_report_page.h"

#include <errno.h>

#include "tools/cli/inspect/record_report.h"
#include "tools/common/link_plots.h"
#include "tools/common/page.h"

#define RATE_STEPS 200 /* samples are merged, since one holds too few frames to give a rate */

struct rate_plot {
    struct line_plot plot;
    unsigned column;
    double scale; /* from an amount per nanosecond to the axis's unit */
    const char *caption;
};

static void add_rates(struct sheet *rates, struct sheet_range rows, const struct rate_plot *form)
{
    double from = rows_value(rows, 0, SERIES_START), amount = 0;
    double step = (rows_value(rows, rows.count - 1, SERIES_END) - from) / RATE_STEPS;

    for (size_t i = 0; i < rows.count; i++) {
        double to = rows_value(rows, i, SERIES_END);

        amount += rows_value(rows, i, form->column);
        if (to <= from || to - from < step)
            continue;
        SHEET_ADD(rates, rows_name(rows), from, to, amount * form->scale / (to - from));
        from = to;
        amount = 0;
    }
}

static bool write_rates(FILE *out, const struct sheet *sheet, struct rate_plot *form)
{
    struct sheet rates = {.schema = sheet->schema};
    struct sheet_range rows = {.sheet = sheet};

    while (rows_next_name(&rows))
        if (rows_sum(rows, form->column) > 0)
            add_rates(&rates, rows, form);
    rows = (struct sheet_range){.sheet = &rates};
    for (unsigned i = 0; rows_next_name(&rows); i++)
        plot_add(&form->plot, (struct plot_line){rows_name(rows), NULL, rows, SERIES_START,
                                                 SERIES_END + 1, i % PLOT_COLORS, LINE_STEPS});
    page_lines(out, &form->plot, form->caption);
    sheet_free(&rates);
    return form->plot.line_count;
}

static void write_marks(FILE *out, const struct record_report *report)
{
    struct rate_plot marks = {
        {{"marks", "ECN marks"}, .x = time_axis, .y = {.label = "Marks a millisecond"}},
        RECORD_MARKS,
        1e6,
        "Frames that the switch marked, by the link that they left on."};

    page_open_section(out, "Marks");
    if (!write_rates(out, &report->data.sheets[SHEET_SERIES], &marks))
        page_element(out, "p", "No frame was marked.");
    page_close_section(out);
}

static void write_qps(FILE *out, const struct record_report *report)
{
    const struct axis_spec rate = {.label = "Rate", .unit = UNIT_BPS};
    struct rate_plot in = {{{"qps-in", "QPs, as they come in"}, .x = time_axis, .y = rate},
                           RECORD_QP_RX,
                           8e9,
                           "Data frames, as on the wire."};
    struct rate_plot leaving = {{{"qps-out", "QPs, as they leave"}, .x = time_axis, .y = rate},
                                RECORD_QP_TX,
                                8e9,
                                "What comes in faster than this is queued."};

    if (!report->qps.row_count)
        return;
    page_open_section(out, "QPs");
    if (!write_rates(out, &report->qps, &in))
        page_element(out, "p", "None of the chosen QPs sent a frame.");
    write_rates(out, &report->qps, &leaving);
    page_close_section(out);
}

int record_report_page_write(FILE *out, const void *subject)
{
    const struct record_report *report = subject;
    json_t *shown = record_report_tables(report);

    if (!shown)
        return -ENOMEM;
    page_open(out, "A recording");
    page_tiles(out, shown);
    link_plots_write(out, &report->data);
    write_marks(out, report);
    write_qps(out, report);
    page_tables(out, shown);
    page_close_with(out, "rocesw " ROCESW_VERSION ". Times count from the first sample.");
    json_decref(shown);
    return 0;
}
