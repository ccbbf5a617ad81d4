#include "tools/common/link_plots.h"

#include "tools/common/page.h"

#define QUEUE_LINES 5

struct link_selection {
    struct sheet_range rows[BUSY_LINKS];
    double sums[BUSY_LINKS];
    size_t count;
};

/* The names whose rows have the greatest sums in `column`, greatest first; none whose sum is 0. */
static struct link_selection choose(const struct sheet *sheet, unsigned column, size_t limit)
{
    struct link_selection choice = {0};

    for (struct sheet_range rows = {.sheet = sheet}; rows_next_name(&rows);) {
        double sum = rows_sum(rows, column);

        if (!(sum > (choice.count == limit ? choice.sums[limit - 1] : 0)))
            continue;
        choice.count += choice.count < limit;

        size_t place = choice.count - 1;
        for (; place && choice.sums[place - 1] < sum; place--) {
            choice.rows[place] = choice.rows[place - 1];
            choice.sums[place] = choice.sums[place - 1];
        }
        choice.rows[place] = rows;
        choice.sums[place] = sum;
    }
    return choice;
}

static void write_strips(FILE *out, const struct report_data *data, struct line_plot *plot,
                         struct plot_line pattern, const char *caption)
{
    struct link_selection choice = choose(&data->sheets[SHEET_SERIES], pattern.y, BUSY_LINKS);

    for (size_t i = 0; i < choice.count; i++) {
        pattern.rows = choice.rows[i];
        pattern.name = rows_name(pattern.rows);
        plot_add(plot, pattern);
    }
    if (!choice.count)
        return;
    page_open_figure(out);
    plot_strips(out, plot);
    page_close_figure(out, caption, sheet_schemas[SHEET_SERIES].file);
}

static void write_queues(FILE *out, const struct report_data *data)
{
    struct sheet_range fabric = sheet_rows(&data->sheets[SHEET_FABRIC]);
    struct link_selection choice = choose(&data->sheets[SHEET_SERIES], SERIES_QUEUE, QUEUE_LINES);
    struct line_plot longest = {
        .head = {"queue", "Longest queue in the fabric"}, .x = time_axis, .y = queue_axis};
    struct line_plot links = {
        .head = {"link-queues", "Queues of the fullest links"}, .x = time_axis, .y = queue_axis};

    plot_add(&longest,
             (struct plot_line){"mean", NULL, fabric, FABRIC_START, FABRIC_LONGEST, 0, LINE_STEPS});
    plot_add(&longest,
             (struct plot_line){"peak", NULL, fabric, FABRIC_START, FABRIC_PEAK, 0, LINE_AREA});
    for (unsigned i = 0; i < choice.count; i++)
        plot_add(&links, (struct plot_line){rows_name(choice.rows[i]), NULL, choice.rows[i],
                                            SERIES_START, SERIES_QUEUE, i, LINE_STEPS});

    page_open_section(out, "Queues");
    if (choice.count) {
        page_lines(out, &longest, "In each stretch of time, whichever link has the most waiting.");
        page_lines(out, &links, "The mean of what waits at the link's sender.");
    } else {
        page_element(out, "p", "No queue formed.");
    }
    page_close_section(out);
}

static void write_pauses(FILE *out, const struct report_data *data)
{
    struct sheet_range fabric = sheet_rows(&data->sheets[SHEET_FABRIC]);
    struct line_plot count = {
        .head = {"pauses", "Links paused by PFC"}, .x = time_axis, .y = paused_axis};
    struct line_plot strips = {.head = {"link-pauses", "The most paused links"},
                               .x = time_axis,
                               .y = {.label = "Time paused", .unit = UNIT_SHARE},
                               .shades_any_share = true};

    plot_add(&count,
             (struct plot_line){NULL, NULL, fabric, FABRIC_START, FABRIC_PAUSED, 1, LINE_STEPS});
    page_open_section(out, "Pauses");
    if (rows_sum(sheet_rows(&data->sheets[SHEET_SERIES]), SERIES_PAUSED) > 0)
        page_lines(out, &count, "A link that is paused for half of the time counts as a half.");
    else
        page_element(out, "p", "No link was paused.");
    write_strips(out, data, &strips,
                 (struct plot_line){.y = SERIES_PAUSED, .color = 1, .style = LINE_STEPS},
                 "The link's sender, named first, is the one that has to wait.");
    page_close_section(out);
}

static void write_use(FILE *out, const struct report_data *data)
{
    struct link_selection choice = choose(&data->sheets[SHEET_LINKS], LINKS_USE, BUSY_LINKS);
    struct line_plot strips = {
        .head = {"link-use", "Use of the busiest links over time"}, .x = time_axis, .y = use_axis};
    struct bar bars[BUSY_LINKS];

    for (size_t i = 0; i < choice.count; i++)
        bars[i] = (struct bar){.name = rows_name(choice.rows[i]),
                               .value = rows_value(choice.rows[i], 0, LINKS_USE)};
    page_open_section(out, "Link use");
    if (choice.count) {
        page_open_figure(out);
        plot_bars(out, &(struct plot_head){"use", "Use of the busiest links"}, &use_axis, bars,
                  choice.count);
        page_close_figure(out, "Over the whole run, with headers, preamble and gap.",
                          sheet_schemas[SHEET_LINKS].file);
    } else {
        page_element(out, "p", "No link carried a frame.");
    }
    write_strips(out, data, &strips, (struct plot_line){.y = SERIES_USE, .style = LINE_STEPS},
                 "Each direction of a cable is a link.");
    page_close_section(out);
}

void link_plots_write(FILE *out, const struct report_data *data)
{
    write_queues(out, data);
    write_pauses(out, data);
    write_use(out, data);
}
