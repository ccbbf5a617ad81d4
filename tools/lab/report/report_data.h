/* Fills a `struct report_data` for a lab run, from its results in memory or from its folder. */
#pragma once

#include "tools/common/json.h"
#include "tools/common/report_files.h"
#include "tools/lab/report/results.h"
#include "tools/lab/report/slowdown.h"

#define LINKS_TITLE "busiest links"

/* Call report_data_free after this or report_data_load, even if it fails. */
int report_data_make(const struct results *results, struct report_data *data, struct error *error);

/* Reads the summary and, with `for_plots`, the sheets that a comparison draws. */
int report_data_load(const char *folder, bool for_plots, struct report_data *data,
                     struct error *error);

/* The parts of report_data_make: null or -ENOMEM if memory ran out. */
json_t *summary_make(const struct results *results, const struct slowdown_ranking *ranking);
int sheets_fill(const struct results *results, const struct slowdown_ranking *ranking,
                struct sheet sheets[SHEETS]);

/* The summary as people see it: {figures..., "title of a table": [rows]...}. */
json_t *summary_tables(const json_t *summary);
