#include "tools/lab/report/slowdown.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "lib/util.h"

uint64_t whole_ns(tick_t ticks)
{
    return ticks / TICKS_PER_NS + (ticks % TICKS_PER_NS >= TICKS_PER_NS / 2);
}

bool flow_finished(const struct flow_result *flow)
{
    return flow->duration != TICK_NEVER;
}

static int by_slowdown(const void *left, const void *right)
{
    const struct ranked_flow *a = left, *b = right;

    if (a->slowdown != b->slowdown)
        return a->slowdown < b->slowdown ? -1 : 1;
    return (a->flow > b->flow) - (a->flow < b->flow);
}

int ranking_make(const struct results *results, struct slowdown_ranking *ranking)
{
    *ranking =
        (struct slowdown_ranking){calloc(results->flow_count + 1, sizeof(*ranking->flows)), 0};
    if (!ranking->flows)
        return -ENOMEM;
    for (size_t i = 0; i < results->flow_count; i++) {
        const struct flow_result *flow = &results->flows[i];
        double ratio = (double)whole_ns(flow->duration) / (double)max_u64(1, whole_ns(flow->ideal));

        if (flow_finished(flow))
            ranking->flows[ranking->count++] = (struct ranked_flow){fmax(1, ratio), flow};
    }
    qsort(ranking->flows, ranking->count, sizeof(*ranking->flows), by_slowdown);
    return 0;
}

size_t percentile_index(size_t count, unsigned thousandths)
{
    return sub_floor(div_round_up(count * thousandths, 1000), 1);
}

static void add_flow(struct slowdown_stats *stats, const struct ranked_flow *ranked,
                     size_t class_size)
{
    if (stats->count == percentile_index(class_size, 500))
        stats->median = ranked->slowdown;
    if (stats->count == percentile_index(class_size, 990))
        stats->p99 = ranked->slowdown;
    stats->max = ranked->slowdown;
    stats->mean += ranked->slowdown;
    stats->mean_bytes += (double)ranked->flow->bytes;
    stats->mean_fct_ns += (double)whole_ns(ranked->flow->duration);
    stats->count++;
}

static void finish_means(struct slowdown_stats *stats)
{
    if (!stats->count) {
        *stats = (struct slowdown_stats){0, NAN, NAN, NAN, NAN, NAN, NAN};
        return;
    }
    stats->mean /= (double)stats->count;
    stats->mean_bytes /= (double)stats->count;
    stats->mean_fct_ns /= (double)stats->count;
}

/* A class's flows are met in order of slowdown, so its percentiles need no sort of their own. */
struct slowdown_stats *ranking_stats(const struct slowdown_ranking *ranking,
                                     size_t (*class_of)(const struct flow_result *),
                                     size_t class_count)
{
    struct slowdown_stats *class_stats = calloc(class_count + 1, sizeof(*class_stats));
    size_t *sizes = calloc(class_count + 1, sizeof(*sizes));

    if (!class_stats || !sizes) {
        free(class_stats);
        free(sizes);
        return NULL;
    }
    for (int counting = 1; counting >= 0; counting--) {
        for (size_t i = 0; i < ranking->count; i++) {
            size_t kind = class_of ? min_u64(class_of(ranking->flows[i].flow), class_count) : 0;

            if (counting)
                sizes[kind]++;
            else
                add_flow(&class_stats[kind], &ranking->flows[i], sizes[kind]);
        }
    }
    for (size_t kind = 0; kind < class_count; kind++)
        finish_means(&class_stats[kind]);
    free(sizes);
    return class_stats;
}
