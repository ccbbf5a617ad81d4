/* The HTML page of a lab run. */
#pragma once

#include "tools/lab/report/report_data.h"

/* Writes report.html. Returns 0 or -ENOMEM. */
int run_page_write(FILE *out, const struct report_data *data, const char *configuration);
