/*
 * The contents of a report's folder: summary.json and the CSV files, of a lab run or of a live
 * switch's recording. Tables and plots are drawn from this alone, wherever it came from.
 */
#pragma once

#include <jansson.h>

#include "tools/common/sheet.h"

#define SUMMARY_FILE "summary.json"
#define RUN_CONFIG_FILE "run-config.ini" /* only in a lab run */
#define QP_SERIES_FILE "qp_series.csv"   /* only in a recording */

#define BUSY_LINKS 16 /* how many links a report shows, by each measure */

enum sheet_id {
    SHEET_SIZES,
    SHEET_CDF,
    SHEET_FABRIC,
    SHEET_SERIES,
    SHEET_LINKS,
    SHEET_ITERATIONS,
    SHEET_UNFINISHED,
    SHEETS,
};

/* The columns of each sheet, in the order of sheet_schemas. */
enum {
    SIZES_FROM,
    SIZES_BELOW,
    SIZES_BYTES,
    SIZES_FLOWS,
    SIZES_MEAN,
    SIZES_MEDIAN,
    SIZES_P99
};
enum {
    CDF_SHARE,
    CDF_SLOWDOWN
};
enum {
    FABRIC_START,
    FABRIC_END,
    FABRIC_LONGEST,
    FABRIC_PEAK,
    FABRIC_QUEUED,
    FABRIC_PAUSED
};
enum {
    SERIES_START,
    SERIES_END,
    SERIES_QUEUE,
    SERIES_PEAK,
    SERIES_PAUSED,
    SERIES_USE
};
enum {
    LINKS_SPEED,
    LINKS_BYTES,
    LINKS_USE,
    LINKS_QUEUE,
    LINKS_PEAK,
    LINKS_PAUSES,
    LINKS_PAUSED,
    LINKS_MARKS,
    LINKS_DROPS
};
enum {
    ITERATION_NUMBER,
    ITERATION_START,
    ITERATION_TIME,
    ITERATION_COMMUNICATION,
    ITERATION_BOUND
};

extern const struct sheet_schema sheet_schemas[SHEETS];

struct report_data {
    json_t *summary;
    struct sheet sheets[SHEETS];
};

void report_data_init(struct report_data *data);
void report_data_free(struct report_data *data);
