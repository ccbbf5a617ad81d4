/* A live switch's recording, as the lab's CSV files and report. */
#pragma once

#include "tools/common/report_files.h"

/* The columns of its own sheets. */
enum {
    RECORD_MARKS = SERIES_USE + 1
};
enum {
    RECORD_QP_RX = SERIES_END + 1,
    RECORD_QP_TX
};

struct record_report {
    struct report_data data; /* of which the series, the links and, at the end, the summary */
    struct sheet qps;
    double link_ns, link_area; /* so far, of the link whose rows are coming */
};

void record_report_init(struct record_report *report);
void record_report_free(struct record_report *report);

/* Takes one of the switch's replies to `collect`. */
int record_report_add(struct record_report *report, const json_t *reply, struct error *error);

int record_report_prepare(const char *folder, struct error *error);

/* These two need the summary. Files are written as by report_write. */
int record_report_write(const struct record_report *report, const char *folder,
                        struct error *error);
json_t *record_report_tables(const struct record_report *report);
