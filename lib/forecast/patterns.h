/*
 * Reduces a job's transfers to a few patterns: sets of streams that send together, such as a ring
 * or an all-to-all. A NIC sends as fast as it may, so a stream's share of a host's link follows
 * from its *fan*: how many streams of the pattern leave its source, or reach its destination.
 *
 * Patterns say nothing of when or how much. So switches whose clocks differ, or that have each
 * missed some forecasts, still come to the same ones, and a job that repeats itself keeps them.
 * Only the timeline's thread may call.
 */
#pragma once

#include "lib/forecast/colouring.h"
#include "lib/forecast/timeline.h"

/* The transfers of one job from one host to another, or on one QP if they name it. */
struct forecast_stream {
    struct job_record *job;
    struct host_pair *pair;
    uint64_t key;
    uint32_t qp;
    uint32_t fans[MAX_PATTERNS]; /* 0 in a pattern that it is not part of */
    bool lasting;                /* it recurs or is long, so it is worth moving in mid-flow */
};

/* Starts zeroed. Free `each`. */
struct forecast_streams {
    struct forecast_stream *each;
    size_t count;
};

/*
 * Appends the job's streams, by key, and sets the `fans` of its transfers. Lowers `*next` to when
 * the answer could change with no new forecast. False if memory ran out.
 */
bool patterns_find(struct job_record *job, tick_t now, struct forecast_streams *streams,
                   tick_t *next);

uint64_t stream_key(const struct timeline_transfer *transfer);

static inline uint32_t transfer_fan(const struct timeline_transfer *transfer)
{
    return transfer->fans[transfer->fans[0] < transfer->fans[1]];
}

/* The rate of a stream with this fan. It is 0 with no fan, or until both hosts have been found. */
uint32_t pair_mbps(const struct host_pair *pair, uint32_t fan);

/* Its duration, or the time that its hosts' links need if that is longer. */
tick_t transfer_time(const struct timeline_transfer *transfer);
