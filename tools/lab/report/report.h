/* Writes a lab run's results as files, and prints them. */
#pragma once

#include "lib/error.h"
#include "tools/lab/report/results.h"

/*
 * Call before the run. Makes the folder and its parents, checks that files can be written there,
 * and removes the captures of an earlier run.
 */
int report_prepare(const char *folder, struct error *error);

/*
 * Writes fct.txt, summary.json, run-config.ini, report.html and the CSV files: always all of them,
 * so that none of an earlier run remains. If one cannot be written, the folder stays as it was.
 */
int report_write(const struct results *results, const char *folder, struct error *error);

/* Removes those files, and no others. */
int report_remove(const char *folder, struct error *error);

/* Prints tables for people on standard output or, with `json`, what summary.json holds. */
int report_print(const struct results *results, bool json, struct error *error);
