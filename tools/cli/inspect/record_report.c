#include "tools/cli/inspect/record_report.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "tools/cli/inspect/record_report_page.h"
#include "tools/common/files.h"
#include "tools/common/json.h"

#define OUTPUTS 5
#define BPS_PER_BYTE_PER_NS 8e9

/* The lab's columns, and two more. */
static const struct sheet_schema series_schema = {
    "link_series.csv",
    "link",
    {"start_ns", "end_ns", "queue_bytes", "peak_queue_bytes", "paused", "use", "marks", "drops"}};

static const struct sheet_schema qps_schema = {
    QP_SERIES_FILE, "qp", {"start_ns", "end_ns", "rx_bytes", "tx_bytes", "marked_packets"}};

/* The columns of a link's row, as the switch sends it. */
enum {
    SENT_START,
    SENT_END,
    SENT_QUEUE,
    SENT_PEAK,
    SENT_PAUSED,
    SENT_BYTES,
    SENT_PAUSES,
    SENT_MARKS,
    SENT_DROPS,
    SENT_COLUMNS,
};

void record_report_init(struct record_report *report)
{
    *report = (struct record_report){.qps.schema = &qps_schema};
    report_data_init(&report->data);
    report->data.sheets[SHEET_SERIES].schema = &series_schema;
}

void record_report_free(struct record_report *report)
{
    report_data_free(&report->data);
    sheet_free(&report->qps);
}

static void read_row(const json_t *row, double values[SHEET_MAX_COLUMNS])
{
    for (size_t i = 0; i < SHEET_MAX_COLUMNS; i++)
        values[i] = json_number_value(json_array_get(row, i));
}

/* The link's row of totals, or null if memory ran out. A link's samples arrive together. */
static double *totals_of(struct record_report *report, const char *name, double speed_bps)
{
    struct sheet *links = &report->data.sheets[SHEET_LINKS];

    if (!links->row_count || strcmp(links->names[links->row_count - 1], name) != 0) {
        SHEET_ADD(links, name, speed_bps);
        report->link_ns = report->link_area = 0;
    }
    return links->failed ? NULL : links->rows[links->row_count - 1];
}

static void take_link(struct record_report *report, const json_t *series)
{
    const char *name = json_get_text(series, "link");
    double bytes_per_ns = json_get_number(series, "speed_bps") / BPS_PER_BYTE_PER_NS;
    double *totals = totals_of(report, name, json_get_number(series, "speed_bps"));
    double sent[SHEET_MAX_COLUMNS];
    const json_t *row;
    size_t index;

    if (!totals)
        return;
    json_array_foreach (json_object_get(series, "rows"), index, row) {
        read_row(row, sent);

        double ns = fmax(sent[SENT_END] - sent[SENT_START], 1);
        SHEET_ADD(&report->data.sheets[SHEET_SERIES], name, sent[SENT_START], sent[SENT_END],
                  sent[SENT_QUEUE], sent[SENT_PEAK], fmin(sent[SENT_PAUSED] / ns, 1),
                  sent[SENT_BYTES] / ns / bytes_per_ns, sent[SENT_MARKS], sent[SENT_DROPS]);
        report->link_ns += ns;
        report->link_area += sent[SENT_QUEUE] * ns;
        totals[LINKS_BYTES] += sent[SENT_BYTES];
        totals[LINKS_USE] = totals[LINKS_BYTES] / report->link_ns / bytes_per_ns;
        totals[LINKS_QUEUE] = rint(report->link_area / report->link_ns);
        totals[LINKS_PEAK] = fmax(totals[LINKS_PEAK], sent[SENT_PEAK]);
        totals[LINKS_PAUSES] += sent[SENT_PAUSES];
        totals[LINKS_PAUSED] += sent[SENT_PAUSED];
        totals[LINKS_MARKS] += sent[SENT_MARKS];
        totals[LINKS_DROPS] += sent[SENT_DROPS];
    }
}

static void take_qp(struct record_report *report, const json_t *series)
{
    double sent[SHEET_MAX_COLUMNS];
    const json_t *row;
    size_t index;

    json_array_foreach (json_object_get(series, "rows"), index, row) {
        read_row(row, sent);
        sheet_add(&report->qps, json_get_text(series, "qp"), sent);
    }
}

static json_t *link_rows(const struct sheet *links)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < links->row_count; i++) {
        json_t *row = json_pack("{ss}", "link", links->names[i]);

        for (unsigned column = LINKS_BYTES; column <= LINKS_DROPS; column++) {
            const char *key = links->schema->columns[column];
            double value = links->rows[i][column];

            json_object_set_new(row, key,
                                column == LINKS_USE ? json_measure(key, value)
                                                    : json_integer(llround(value)));
        }
        json_array_append_new(rows, row);
    }
    return rows;
}

int record_report_add(struct record_report *report, const json_t *reply, struct error *error)
{
    const json_t *series = json_object_get(reply, "series");
    json_t *summary = json_object_get(reply, "summary");
    const struct sheet *sheets = report->data.sheets;

    if (json_object_get(series, "link"))
        take_link(report, series);
    else if (series)
        take_qp(report, series);
    if (sheets[SHEET_SERIES].failed || sheets[SHEET_LINKS].failed || report->qps.failed ||
        (summary && json_object_set_new(summary, "links", link_rows(&sheets[SHEET_LINKS]))))
        return error_no_memory(error);
    if (summary && !report->data.summary)
        report->data.summary = json_incref(summary);
    return 0;
}

json_t *record_report_tables(const struct record_report *report)
{
    json_t *shown = json_copy(report->data.summary);

    json_object_del(shown, "time_ns");
    return shown;
}

static void list_outputs(const struct record_report *report, struct output_file outputs[OUTPUTS])
{
    const struct sheet *sheets = report->data.sheets;

    *outputs++ = (struct output_file){series_schema.file, sheet_output, &sheets[SHEET_SERIES]};
    *outputs++ = (struct output_file){qps_schema.file, sheet_output, &report->qps};
    *outputs++ =
        (struct output_file){sheet_schemas[SHEET_LINKS].file, sheet_output, &sheets[SHEET_LINKS]};
    *outputs++ = (struct output_file){"report.html", record_report_page_write, report};
    *outputs = (struct output_file){SUMMARY_FILE, json_output, report->data.summary};
}

int record_report_prepare(const char *folder, struct error *error)
{
    struct output_file outputs[OUTPUTS];

    list_outputs(&(struct record_report){0}, outputs);

    int result = files_refuse_existing(folder, RUN_CONFIG_FILE, "a run of the lab", error);
    return result ? result : files_prepare(folder, outputs, OUTPUTS, error);
}

int record_report_write(const struct record_report *report, const char *folder, struct error *error)
{
    struct output_file outputs[OUTPUTS];

    list_outputs(report, outputs);
    return files_write(folder, outputs, OUTPUTS, error);
}
