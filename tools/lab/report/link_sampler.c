#include "tools/lab/report/link_sampler.h"

#include <math.h>
#include <stdlib.h>

#include "lib/util.h"

#define FIRST_WIDTH TICKS_PER_US
#define MAX_BINS 512
#define MIN_BINS 64
#define BUDGET_BYTES (64 << 20) /* more links get fewer bins, down to MIN_BINS */

struct link_sampler {
    link_reader *read;
    void *context;
    size_t link_count;
    size_t capacity, count; /* of bins per link */
    tick_t width;
    struct link_sample *last;
    struct link_bin *bins;
};

struct link_sampler *link_sampler_new(size_t link_count, link_reader *read, void *context)
{
    struct link_sampler *sampler = malloc(sizeof(*sampler));
    size_t capacity = MAX_BINS;

    if (!sampler)
        return NULL;
    while (capacity > MIN_BINS && link_count * capacity * sizeof(struct link_bin) > BUDGET_BYTES)
        capacity /= 2;
    *sampler = (struct link_sampler){
        .read = read,
        .context = context,
        .link_count = link_count,
        .capacity = capacity,
        .width = FIRST_WIDTH,
        .last = calloc(link_count + 1, sizeof(*sampler->last)),
        .bins = calloc(link_count + 1, capacity * sizeof(*sampler->bins)),
    };
    if (sampler->last && sampler->bins)
        return sampler;
    link_sampler_free(sampler);
    return NULL;
}

void link_sampler_free(struct link_sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->last);
    free(sampler->bins);
    free(sampler);
}

tick_t link_sampler_due(const struct link_sampler *sampler)
{
    return (sampler->count + 1) * sampler->width;
}

static struct link_bin *bins_of(const struct link_sampler *sampler, size_t link)
{
    return &sampler->bins[link * sampler->capacity];
}

static void close_bin(struct link_sampler *sampler, tick_t at)
{
    double ticks = (double)(at - sampler->count * sampler->width);

    for (size_t link = 0; link < sampler->link_count; link++) {
        struct link_sample now = {0}, *last = &sampler->last[link];

        sampler->read(sampler->context, link, at, &now);

        double queue_bytes = (now.queue_area - last->queue_area) / ticks;
        double room_bytes = (double)now.speed_bps / 8 * ticks / TICKS_PER_S;
        bins_of(sampler, link)[sampler->count] = (struct link_bin){
            .queue_bytes = queue_bytes,
            .peak_bytes = fmax((double)now.peak_bytes, queue_bytes),
            .paused = (double)sub_floor(now.paused, last->paused) / ticks,
            /* Not capped at 1: a frame counts where it starts, and merging evens that out. */
            .use = now.speed_bps ? (double)sub_floor(now.bytes, last->bytes) / room_bytes : 0,
        };
        *last = now;
    }
    sampler->count++;
}

static void halve(struct link_sampler *sampler)
{
    sampler->count /= 2;
    sampler->width *= 2;
    for (size_t link = 0; link < sampler->link_count; link++) {
        struct link_bin *bins = bins_of(sampler, link);

        for (size_t i = 0; i < sampler->count; i++) {
            struct link_bin a = bins[2 * i], b = bins[2 * i + 1];

            bins[i] = (struct link_bin){
                .queue_bytes = (a.queue_bytes + b.queue_bytes) / 2,
                .peak_bytes = fmaxf(a.peak_bytes, b.peak_bytes),
                .paused = (a.paused + b.paused) / 2,
                .use = (a.use + b.use) / 2,
            };
        }
    }
}

void link_sampler_take(struct link_sampler *sampler)
{
    close_bin(sampler, link_sampler_due(sampler));
    if (sampler->count == sampler->capacity)
        halve(sampler);
}

void link_sampler_finish(struct link_sampler *sampler, struct results *results,
                         struct link_result *links)
{
    while (link_sampler_due(sampler) < results->end)
        link_sampler_take(sampler);
    if (results->end > sampler->count * sampler->width)
        close_bin(sampler, results->end);
    results->bin_width = sampler->width;
    results->bin_count = div_round_up(results->end, sampler->width);
    for (size_t link = 0; link < sampler->link_count; link++)
        links[link].bins = bins_of(sampler, link);
}
