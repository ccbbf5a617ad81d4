/* Which links a report dwells on. */
#pragma once

#include "tools/common/report_files.h"
#include "tools/lab/report/results.h"

enum link_measure {
    BY_QUEUE,
    BY_PAUSE,
    BY_USE,
    LINK_MEASURES,
};

/* The greatest by each measure, greatest first, and none for which it is zero. */
struct busy_links {
    const struct link_result *links[BUSY_LINKS];
    size_t count;
};

struct busy_links links_busiest(const struct results *results, enum link_measure measure);

/* Fills `chosen` with the first of each list, then the second of each, and so on, none twice. */
size_t links_select_busiest(const struct results *results, const struct link_result **chosen,
                            size_t limit);
