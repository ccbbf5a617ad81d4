/* Turns a live switch's recording into CSV files and a page like those of a lab run. */
#pragma once

#include "tools/common/report_files.h"

/* The columns that only a recording has. */
enum {
    RECORD_MARKS = SERIES_USE + 1
};
enum {
    RECORD_QP_RX = SERIES_END + 1,
    RECORD_QP_TX
};

struct record_report {
    struct report_data data; /* only the series, the links and the summary are used */
    struct sheet qps;
    double link_ns, link_area; /* time and queue integral so far, of the current link */
};

void record_report_init(struct record_report *report);
void record_report_free(struct record_report *report);

/* Takes one of the switch's replies to `collect`. */
int record_report_add(struct record_report *report, const json_t *reply, struct error *error);

int record_report_prepare(const char *folder, struct error *error);

/* These need the summary, which comes in the last reply. All files are written, or none. */
int record_report_write(const struct record_report *report, const char *folder,
                        struct error *error);
json_t *record_report_tables(const struct record_report *report);
