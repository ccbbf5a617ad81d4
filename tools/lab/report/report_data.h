/*
 * A run boiled down to summary.json and its CSV files. Tables and plots are drawn from this alone,
 * so a run in memory and one read from its folder are shown by the same code.
 */
#pragma once

#include <jansson.h>

#include "tools/common/sheet.h"
#include "tools/lab/report/results.h"
#include "tools/lab/report/slowdown.h"

#define SUMMARY_FILE "summary.json"
#define RUN_CONFIG_FILE "run-config.ini" /* only a run has this */
#define QP_SERIES_FILE "qp_series.csv"   /* and only a recording this */
#define LINKS_TITLE "busiest links"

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

/* The columns of each, in the order of sheet_schemas. */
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

/* An empty one. */
void report_data_init(struct report_data *data);

/* Free the digest after either, whatever the result. */
int report_data_make(const struct results *results, struct report_data *data, struct error *error);

/* Reads the summary and, with `for_plots`, the sheets that a comparison draws. */
int report_data_load(const char *folder, bool for_plots, struct report_data *data,
                     struct error *error);
void report_data_free(struct report_data *data);

/* The parts of report_data_make: null or -ENOMEM if memory ran out. */
json_t *summary_make(const struct results *results, const struct slowdown_ranking *ranking);
int sheets_fill(const struct results *results, const struct slowdown_ranking *ranking,
                struct sheet sheets[SHEETS]);

/* NAN if the key holds no number, and "" if it holds no text. */
double summary_number(const json_t *summary, const char *key);
const char *summary_text(const json_t *summary, const char *key);

/* Null for NAN; whole if the key ends in a unit, and otherwise to four decimals. */
json_t *json_measure(const char *key, double value);

/* The members named in `keys`, which ends with null, as a new object. */
json_t *json_pick(const json_t *object, const char *const *keys);

/* The summary as people see it: {figures..., "title of a table": [rows]...}. */
json_t *summary_tables(const json_t *summary);
