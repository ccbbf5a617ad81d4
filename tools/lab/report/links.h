/* Selects the busiest links, which a report shows in detail. */
#pragma once

#include "tools/common/report_files.h"
#include "tools/lab/report/results.h"

enum link_measure {
    BY_QUEUE,
    BY_PAUSE,
    BY_USE,
    LINK_MEASURES,
};

/* The top links by one measure, highest first. Links for which it is zero are left out. */
struct busy_links {
    const struct link_result *links[BUSY_LINKS];
    size_t count;
};

struct busy_links links_busiest(const struct results *results, enum link_measure measure);

/* Fills `chosen` with the first of each list, then the second of each, and so on, none twice. */
size_t links_select_busiest(const struct results *results, const struct link_result **chosen,
                            size_t limit);
