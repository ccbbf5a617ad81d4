/*
 * Time series of every link in bounded memory: when the bins run out, neighbours merge and their
 * width doubles. It costs nothing per frame, and a few thousand readings per link in a whole run.
 *
 *     while (link_sampler_due(sampler) <= time_of_next_event)
 *         link_sampler_take(sampler);
 */
#pragma once

#include "tools/lab/report/results.h"

/* A link's totals from the run's start to the time of the sample. The peak is not a total. */
struct link_sample {
    uint64_t speed_bps;
    uint64_t bytes;      /* on the wire */
    tick_t paused;       /* a pause in progress included */
    double queue_area;   /* the queue's bytes, integrated over ticks */
    uint64_t peak_bytes; /* since the last sample; 0 if not known */
};

/* `sample` is zeroed before the call. */
typedef void link_reader(void *context, size_t link, tick_t at, struct link_sample *sample);

/* Null if memory ran out. */
struct link_sampler *link_sampler_new(size_t link_count, link_reader *read, void *context);
void link_sampler_free(struct link_sampler *sampler);

/* When the open bin ends. It changes only in link_sampler_take. */
tick_t link_sampler_due(const struct link_sampler *sampler);

/* Reads every link at the due time. */
void link_sampler_take(struct link_sampler *sampler);

/*
 * Closes the last bin at results->end, and sets bin_width, bin_count and the `bins` of each of
 * `links`, which last until link_sampler_free. Bins that were taken beyond the end are left out.
 */
void link_sampler_finish(struct link_sampler *sampler, struct results *results,
                         struct link_result *links);
