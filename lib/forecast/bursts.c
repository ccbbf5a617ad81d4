#include "lib/forecast/bursts.h"

#include <stdlib.h>

#include "lib/util.h"

#define MIN_BYTES 16384 /* a few frames are gone before they can collide */
#define MIN_CONFIDENCE 50
#define HORIZON (60 * TICKS_PER_S)

uint64_t transfer_mbps(const struct timeline_transfer *transfer)
{
    struct known_host *const *ends = transfer->pair->ends;
    uint64_t fan = max_u64(transfer->fans[0], transfer->fans[1]);

    return fan ? min_u64(ends[0]->mbps, ends[1]->mbps) / fan : 0;
}

tick_t transfer_time(const struct timeline_transfer *transfer)
{
    uint64_t mbps = transfer_mbps(transfer);
    uint64_t us = mbps ? transfer->prediction.bytes * 8 / mbps : 0;

    return max_u64(transfer->prediction.duration,
                   min_u64(us, FORECAST_MAX_TIME / TICKS_PER_US) * TICKS_PER_US);
}

/* Transfers of one stream have the same hosts and QP. */
static int by_stream(const void *left, const void *right)
{
    const struct timeline_transfer *a = *(struct timeline_transfer *const *)left,
                                   *b = *(struct timeline_transfer *const *)right;
    int order = compare_u64(a->pair->key, b->pair->key);

    return order ? order : compare_u64(a->qp, b->qp);
}

static int by_start(const void *left, const void *right)
{
    const struct timeline_transfer *a = *(struct timeline_transfer *const *)left,
                                   *b = *(struct timeline_transfer *const *)right;
    int order = compare_u64(a->prediction.start, b->prediction.start);

    return order ? order : by_stream(left, right);
}

/* Returns how many it has put in `out`. */
static size_t gather(struct transfer_list *list, tick_t now, tick_t *next,
                     struct timeline_transfer **out)
{
    struct timeline_transfer *each;
    size_t count = 0;

    TAILQ_FOREACH (each, list, in_job) {
        each->fans[0] = each->fans[1] = 0;
        if (!each->pair || each->prediction.bytes < MIN_BYTES || each->confidence < MIN_CONFIDENCE)
            continue;
        if (each->prediction.start > now + HORIZON)
            *next = min_u64(*next, each->prediction.start - HORIZON);
        else
            out[count++] = each;
    }
    return count;
}

static void count_fans(struct timeline_transfer **burst, size_t count)
{
    qsort(burst, count, sizeof(struct timeline_transfer *), by_stream);
    for (unsigned end = 0; end < 2; end++) {
        for (size_t i = 0; i < count; i++)
            burst[i]->pair->ends[end]->fans[end] = 0;
        for (size_t i = 0; i < count; i++)
            burst[i]->pair->ends[end]->fans[end] += !i || by_stream(&burst[i - 1], &burst[i]);
        for (size_t i = 0; i < count; i++)
            burst[i]->fans[end] = burst[i]->pair->ends[end]->fans[end];
    }
}

/* A burst is a transfer and all that start before it is half done. */
bool bursts_find(struct job_record *job, tick_t now, tick_t *next)
{
    struct timeline_transfer **all =
        calloc((size_t)job->open_count + job->past_count + 1, sizeof(struct timeline_transfer *));

    if (!all)
        return false;

    size_t count = gather(&job->open, now, next, all);
    count += gather(&job->past, now, next, all + count);
    qsort(all, count, sizeof(struct timeline_transfer *), by_start);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct prediction *prediction = &all[first]->prediction;

        while (end < count &&
               all[end]->prediction.start <= prediction->start + prediction->duration / 2)
            end++;
        count_fans(all + first, end - first);
    }
    free(all);
    return true;
}
