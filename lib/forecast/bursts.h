/*
 * Groups a job's transfers into bursts that send together, such as a ring or an all-to-all. A NIC
 * sends as fast as it may, so a transfer's share of a host's link follows from its *fan*: how many
 * of its burst leave its source, or reach its destination. Only the timeline's thread may call.
 */
#pragma once

#include "lib/forecast/timeline.h"

/*
 * Sets the `fans` of the job's transfers; they are 0 for one that is not worth planning. Lowers
 * `*next` to when that could change with no new forecast. False if memory ran out.
 */
bool bursts_find(struct job_record *job, tick_t now, tick_t *next);

/* Its share of its hosts' links, or 0 if it has no fans. */
uint64_t transfer_mbps(const struct timeline_transfer *transfer);

/* Its duration, or the time that its hosts' links need if that is longer. */
tick_t transfer_time(const struct timeline_transfer *transfer);
