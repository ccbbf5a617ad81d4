#include "control/forecast/accuracy.h"

#include <stdlib.h>

#include "dataplane/stats/forecast.h"
#include "lib/forecast/bursts.h"

#define GAP_DIVISOR 4 /* of a transfer's time */

static struct pair_counter read_pair_counter(const struct sw *sw, const struct host_pair *pair)
{
    return pair->counter ? pair_counter_read(sw, pair->counter - 1) : (struct pair_counter){0};
}

static int by_pair_and_start(const void *left, const void *right)
{
    const struct timeline_transfer *a = *(struct timeline_transfer *const *)left,
                                   *b = *(struct timeline_transfer *const *)right;
    int order = compare_u64(a->pair->key, b->pair->key);

    order = order ? order : compare_u64(a->prediction.start, b->prediction.start);
    return order ? order : compare_u64(a->id, b->id);
}

/*
 * Assigns the pair a counter. Bytes that passed while it had no forecast count towards no transfer.
 */
static void start_counting(const struct sw *sw, struct timeline *timeline,
                           const struct timeline_transfer *first)
{
    struct host_pair *pair = first->pair;
    bool is_new = !pair->counter;

    if (is_new && !((pair->ends[0]->local || pair->ends[1]->local) &&
                    timeline_assign_counter(timeline, pair)))
        return;
    if (is_new || !pair->awaited) {
        struct pair_counter counted = read_pair_counter(sw, pair);

        pair->accounted = (struct accounted_traffic){counted.bytes, counted.last_at};
    }
    pair->awaited = true;
    /* A power of two, so that the forecast table does not change with each revision. */
    pair->gap = UINT64_C(1) << (63 - __builtin_clzll(first->prediction.duration / GAP_DIVISOR | 1));
}

/*
 * Returns when to check the transfer again, or 0 once it is over. `after` is the next transfer of
 * the same host pair, or null.
 */
static tick_t score_transfer(const struct sw *sw, const struct timeline_transfer *transfer,
                             const struct timeline_transfer *after, tick_t now)
{
    struct host_pair *pair = transfer->pair;
    struct prediction prediction = transfer->prediction;
    struct pair_counter counted = read_pair_counter(sw, pair);
    bool is_followed = after && after->prediction.start <= now;

    prediction.duration = transfer_time(transfer);

    tick_t due = prediction.start + prediction.duration;
    if (pair->counter &&
        !(is_followed && counted.bytes - pair->accounted.bytes >= prediction.bytes))
        due = max_u64(due, trust_score_time(&prediction, &pair->accounted, &counted));
    if (due > now)
        return now < prediction.start + prediction.duration ? prediction.start + prediction.duration
                                                            : due;
    if (pair->counter)
        trust_score_transfer(&transfer->job->record, &prediction, &pair->accounted, &counted,
                             is_followed);
    pair->awaited = after;
    return 0;
}

tick_t accuracy_score_transfers(const struct sw *sw, struct timeline *timeline, tick_t now)
{
    struct timeline_transfer **open = calloc(timeline->open_count + 1,
                                             sizeof(struct timeline_transfer *)),
                             *each;
    const struct host_pair *waiting = NULL;
    tick_t next = TICK_NEVER;
    size_t count = 0;

    if (!open)
        return now + TICKS_PER_S;
    for (uint32_t i = 0; i < timeline->job_count; i++)
        TAILQ_FOREACH (each, &timeline->jobs[i]->open, in_job)
            open[count++] = each;
    qsort(open, count, sizeof(struct timeline_transfer *), by_pair_and_start);
    for (size_t i = 0; i < count; i++) {
        const struct timeline_transfer *after =
            i + 1 < count && open[i + 1]->pair == open[i]->pair ? open[i + 1] : NULL;

        if (open[i]->pair == waiting)
            continue;
        start_counting(sw, timeline, open[i]);

        tick_t due = score_transfer(sw, open[i], after, now);
        if (due) {
            waiting = open[i]->pair;
            next = min_u64(next, due);
        } else {
            timeline_close(timeline, open[i]);
        }
    }
    free(open);
    return next;
}
