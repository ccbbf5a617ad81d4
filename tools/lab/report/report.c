#include "tools/lab/report/report.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/cell.h"
#include "tools/common/escape.h"
#include "tools/common/files.h"
#include "tools/common/table.h"
#include "tools/lab/report/run_page.h"

#define OUTPUTS (SHEETS + 4)

struct report {
    const struct results *results;
    struct report_data data;
};

static int by_end(const void *left, const void *right)
{
    const struct flow_result *a = *(const struct flow_result *const *)left;
    const struct flow_result *b = *(const struct flow_result *const *)right;

    if (a->start + a->duration != b->start + b->duration)
        return a->start + a->duration < b->start + b->duration ? -1 : 1;
    return (a > b) - (a < b);
}

/* As ns-3 does: the flows that finished, in the order in which they did. */
static int write_fct(FILE *out, const void *subject)
{
    const struct results *results = subject;
    const struct flow_result **flows = calloc(results->flow_count + 1, sizeof(*flows));
    size_t count = 0;

    if (!flows)
        return -ENOMEM;
    for (size_t i = 0; i < results->flow_count; i++) {
        if (flow_finished(&results->flows[i]))
            flows[count++] = &results->flows[i];
    }
    qsort(flows, count, sizeof(*flows), by_end);
    for (size_t i = 0; i < count && !ferror(out); i++) {
        const struct flow_result *flow = flows[i];

        fprintf(out, "%u %u %u %u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", flow->source,
                flow->destination, flow->source_port, flow->destination_port, flow->bytes,
                whole_ns(results->epoch + flow->start), whole_ns(flow->duration),
                whole_ns(flow->ideal));
    }
    free(flows);
    return 0;
}

static int write_configuration(FILE *out, const void *subject)
{
    const struct report *report = subject;
    const char *text = report->results->configuration;
    char *command = command_text(json_object_get(report->data.summary, "arguments"));

    if (!command)
        return -ENOMEM;
    fprintf(out, "; The configuration in force, with seed %" PRIu64 ", of\n; ",
            report->results->seed);
    print_escaped(out, command, strlen(command));
    fprintf(out, "\n\n%s", text ? text : "");
    free(command);
    return 0;
}

static int write_page(FILE *out, const void *subject)
{
    const struct report *report = subject;

    return run_page_write(out, &report->data, report->results->configuration);
}

/* The summary comes last, so that a script that waits for it finds the rest. */
static void list_outputs(const struct report *report, struct output_file outputs[OUTPUTS])
{
    for (enum sheet_id id = 0; id < SHEETS; id++)
        *outputs++ =
            (struct output_file){sheet_schemas[id].file, sheet_output, &report->data.sheets[id]};
    *outputs++ = (struct output_file){"fct.txt", write_fct, report->results};
    *outputs++ = (struct output_file){RUN_CONFIG_FILE, write_configuration, report};
    *outputs++ = (struct output_file){"report.html", write_page, report};
    *outputs = (struct output_file){SUMMARY_FILE, json_output, report->data.summary};
}

/*
 * Removes the captures of an earlier run. The capture of link a>b is a-b.pcap, so that run's
 * links.csv identifies them. If it cannot be read, nothing is removed.
 */
static int remove_captures(const char *folder, struct error *error)
{
    struct sheet links = {.schema = &sheet_schemas[SHEET_LINKS]};
    char path[PATH_MAX + NAME_MAX], name[NAME_MAX + 1];
    int result = 0;

    snprintf(path, sizeof(path), "%s/%s", folder, links.schema->file);
    if (sheet_read(&links, path, error))
        sheet_free(&links);
    for (size_t i = 0; i < links.row_count && !result; i++) {
        int length = snprintf(name, sizeof(name), "%s.pcap", links.names[i]);
        char *arrow = strchr(name, '>');

        if (!arrow || strchr(name, '/') || length > NAME_MAX)
            continue;
        *arrow = '-';
        result = files_remove(folder, &(struct output_file){.name = name}, 1, error);
    }
    sheet_free(&links);
    return result;
}

int report_prepare(const char *folder, struct error *error)
{
    struct report none = {0};
    struct output_file outputs[OUTPUTS];

    list_outputs(&none, outputs);

    int result = files_refuse_existing(folder, QP_SERIES_FILE, "a switch's recording", error);
    if (!result)
        result = files_prepare(folder, outputs, OUTPUTS, error);
    return result ? result : remove_captures(folder, error);
}

int report_remove(const char *folder, struct error *error)
{
    struct report none = {0};
    struct output_file outputs[OUTPUTS];

    list_outputs(&none, outputs);
    return files_remove(folder, outputs, OUTPUTS, error);
}

int report_write(const struct results *results, const char *folder, struct error *error)
{
    struct report report = {.results = results};
    struct output_file outputs[OUTPUTS];
    int result = report_data_make(results, &report.data, error);

    list_outputs(&report, outputs);
    if (!result)
        result = files_write(folder, outputs, OUTPUTS, error);
    report_data_free(&report.data);
    return result;
}

int report_print(const struct results *results, bool json, struct error *error)
{
    struct report_data data;
    int result = report_data_make(results, &data, error);
    json_t *shown = summary_tables(data.summary);

    if (!result && (!shown || (json && json_output(stdout, data.summary))))
        result = error_no_memory(error);
    if (!result && !json)
        result = tables_print(shown, NULL, error);
    json_decref(shown);
    report_data_free(&data);
    return result ? result : stdout_flush(error);
}
