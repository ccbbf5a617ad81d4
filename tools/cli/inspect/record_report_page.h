/* The HTML page of a live switch's recording. */
#pragma once

#include <stdio.h>

/* Writes the report of a `struct record_report`. Returns 0 or -ENOMEM. */
int record_report_page_write(FILE *out, const void *subject);
