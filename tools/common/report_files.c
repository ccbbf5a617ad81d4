#include "tools/common/report_files.h"

/* File names and headings are released: add to them, and change none. */
const struct sheet_schema sheet_schemas[SHEETS] = {
    [SHEET_SIZES] = {"slowdown_by_size.csv",
                     NULL,
                     {"from_bytes", "below_bytes", "mean_bytes", "flows", "mean_slowdown",
                      "median_slowdown", "p99_slowdown"}},
    [SHEET_CDF] = {"slowdown_cdf.csv", NULL, {"share", "slowdown"}},
    [SHEET_FABRIC] = {"fabric_series.csv",
                      NULL,
                      {"start_ns", "end_ns", "longest_queue_bytes", "peak_queue_bytes",
                       "total_queue_bytes", "paused_links"}},
    [SHEET_SERIES] = {"link_series.csv",
                      "link",
                      {"start_ns", "end_ns", "queue_bytes", "peak_queue_bytes", "paused", "use"}},
    [SHEET_LINKS] = {"links.csv",
                     "link",
                     {"speed_bps", "wire_bytes", "use", "mean_queue_bytes", "peak_queue_bytes",
                      "pauses", "paused_ns", "marks", "drops"}},
    [SHEET_ITERATIONS] = {"iterations.csv",
                          "job",
                          {"iteration", "start_ns", "duration_ns", "communication_ns", "bound_ns"}},
    [SHEET_UNFINISHED] = {"unfinished.csv",
                          "traffic",
                          {"source", "destination", "source_port", "destination_port", "bytes",
                           "start_ns", "delivered_bytes"}},
};

void report_data_init(struct report_data *data)
{
    *data = (struct report_data){0};
    for (enum sheet_id id = 0; id < SHEETS; id++)
        data->sheets[id].schema = &sheet_schemas[id];
}

void report_data_free(struct report_data *data)
{
    json_decref(data->summary);
    data->summary = NULL;
    for (enum sheet_id id = 0; id < SHEETS; id++)
        sheet_free(&data->sheets[id]);
}
