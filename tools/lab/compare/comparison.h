/* A comparison of several runs, for `compare` and for the end of a sweep. */
#pragma once

#include "tools/common/axis.h"
#include "tools/lab/report/report_data.h"

#define COMPARISON_PAGE "compare.html"
#define COMPARISON_TABLE "compare.csv"

struct compared_run {
    const char *name;
    const char *folder; /* as reported */
    json_t *settings;   /* what a sweep varied, or null; borrowed */
    bool repeats;       /* it differs from the run before only in its seed */
    bool plotted;       /* its sheets are loaded */
    struct report_data data;
};

/* The caller sets `for_plots`, and `runs` to an array from calloc with room for every run. */
struct comparison {
    struct compared_run *runs;
    size_t count;
    bool for_plots;
    size_t plotted;
};

struct compared_metric {
    const char *key; /* in summary.json */
    const char *label;
    enum axis_unit unit;
    const char *brief; /* its key in tables for people, or null if they leave it out */
};

extern const struct compared_metric compared_metrics[]; /* ends with a null key */

/* Loads the folder at `path` as the next run. The strings must outlive the comparison. */
int comparison_add(struct comparison *comparison, const struct compared_run *run, const char *path,
                   struct error *error);
void comparison_free(struct comparison *comparison);

/* What --json prints. Null if memory ran out. */
json_t *comparison_json(const struct comparison *comparison);

/* The rows of comparison_json that ratios and bars use: the means if seeds repeat. Borrowed. */
json_t *comparison_rows(const json_t *json);

/* The tables for people, by title, from the result of comparison_json. */
json_t *comparison_tables(const json_t *json);

/* Returns 0 or -ENOMEM. */
int compare_page_write(FILE *out, const struct comparison *comparison, const json_t *json);

/* `out` is a folder for the page, its JSON and its CSV, or the page itself if it ends in .html. */
int comparison_write(const struct comparison *comparison, const char *out, struct error *error);
int comparison_print(const struct comparison *comparison, bool json, struct error *error);

/* As report_prepare and report_remove do for a run. */
int comparison_prepare(const char *folder, struct error *error);
int comparison_remove(const char *folder, struct error *error);
