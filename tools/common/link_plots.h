/* The sections of a report's page on the queues, pauses and use of links. */
#pragma once

#include "tools/common/report_files.h"

void link_plots_write(FILE *out, const struct report_data *data);
