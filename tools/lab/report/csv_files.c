/* Fills the CSV files of a run from its results. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "tools/lab/report/links.h"
#include "tools/lab/report/report_data.h"

#define SIZE_CLASSES 64
#define FIRST_CLASS 7 /* holds all below 256 bytes, which are few and behave alike */

static size_t size_class(const struct flow_result *flow)
{
    return 63 - (size_t)__builtin_clzll(flow->bytes | 1 << FIRST_CLASS);
}

/* Size classes are powers of two, since classes by quantile would differ between runs. */
static void fill_sizes(struct sheet *sheet, const struct slowdown_ranking *ranking)
{
    struct slowdown_stats *class_stats = ranking_stats(ranking, size_class, SIZE_CLASSES);

    sheet->failed |= !class_stats;
    for (int i = 0; class_stats && i < SIZE_CLASSES; i++) {
        const struct slowdown_stats *stats = &class_stats[i];

        if (stats->count)
            SHEET_ADD(sheet, NULL, i > FIRST_CLASS ? ldexp(1, i) : 0, ldexp(2, i),
                      rint(stats->mean_bytes), stats->count, stats->mean, stats->median,
                      stats->p99);
    }
    free(class_stats);
}

static void fill_cdf(struct sheet *sheet, const struct slowdown_ranking *ranking)
{
    for (unsigned share = 0; ranking->count && share <= 1000; share += share < 990 ? 5 : 1)
        SHEET_ADD(sheet, NULL, share / 1000.0,
                  ranking->flows[percentile_index(ranking->count, share)].slowdown);
}

static double bin_start_ns(const struct results *results, size_t bin)
{
    return (double)whole_ns(min_u64(bin * results->bin_width, results->end));
}

static void fill_fabric(struct sheet *sheet, const struct results *results)
{
    for (size_t bin = 0; bin < results->bin_count; bin++)
        SHEET_ADD(sheet, NULL, bin_start_ns(results, bin), bin_start_ns(results, bin + 1));
    for (size_t link = 0; link < results->link_count; link++) {
        const struct link_bin *bins = results->links[link].bins;

        for (size_t bin = 0; bins && bin < sheet->row_count; bin++) {
            double *row = sheet->rows[bin], queue_bytes = rintf(bins[bin].queue_bytes);

            row[FABRIC_LONGEST] = fmax(row[FABRIC_LONGEST], queue_bytes);
            row[FABRIC_PEAK] = fmax(row[FABRIC_PEAK], rintf(bins[bin].peak_bytes));
            row[FABRIC_QUEUED] += queue_bytes;
            row[FABRIC_PAUSED] += bins[bin].paused;
        }
    }
}

static void fill_series(struct sheet *sheet, const struct results *results)
{
    const struct link_result *links[LINK_MEASURES * BUSY_LINKS];
    size_t count = links_select_busiest(results, links, ARRAY_SIZE(links));

    for (size_t i = 0; i < count; i++) {
        for (size_t bin = 0; links[i]->bins && bin < results->bin_count; bin++) {
            const struct link_bin *at = &links[i]->bins[bin];

            SHEET_ADD(sheet, links[i]->name, bin_start_ns(results, bin),
                      bin_start_ns(results, bin + 1), rintf(at->queue_bytes), rintf(at->peak_bytes),
                      at->paused, at->use);
        }
    }
}

static void fill_links(struct sheet *sheet, const struct results *results)
{
    for (size_t i = 0; i < results->link_count; i++) {
        const struct link_result *link = &results->links[i];

        SHEET_ADD(sheet, link->name, link->speed_bps, link->bytes, link->use,
                  rint(link->mean_queue_bytes), link->peak_queue_bytes, link->pauses,
                  whole_ns(link->paused), link->marks, link->drops);
    }
}

static void fill_iterations(struct sheet *sheet, const struct job_result *job)
{
    for (size_t i = 0; i < job->iteration_count; i++) {
        const struct iteration_result *at = &job->iterations[i];

        SHEET_ADD(sheet, job->name, i + 1, whole_ns(at->start), whole_ns(at->duration),
                  whole_ns(at->communication), whole_ns(at->bound));
    }
}

static void fill_unfinished(struct sheet *sheet, const struct results *results)
{
    for (size_t i = 0; i < results->flow_count; i++) {
        const struct flow_result *flow = &results->flows[i];

        if (!flow_finished(flow))
            SHEET_ADD(sheet,
                      flow->group < results->group_count ? results->groups[flow->group] : NULL,
                      flow->source, flow->destination, flow->source_port, flow->destination_port,
                      flow->bytes, whole_ns(flow->start), flow->delivered_bytes);
    }
}

int sheets_fill(const struct results *results, const struct slowdown_ranking *ranking,
                struct sheet sheets[SHEETS])
{
    fill_sizes(&sheets[SHEET_SIZES], ranking);
    fill_cdf(&sheets[SHEET_CDF], ranking);
    fill_fabric(&sheets[SHEET_FABRIC], results);
    fill_series(&sheets[SHEET_SERIES], results);
    fill_links(&sheets[SHEET_LINKS], results);
    for (size_t i = 0; i < results->job_count; i++)
        fill_iterations(&sheets[SHEET_ITERATIONS], &results->jobs[i]);
    fill_unfinished(&sheets[SHEET_UNFINISHED], results);
    for (enum sheet_id id = 0; id < SHEETS; id++) {
        if (sheets[id].failed)
            return -ENOMEM;
    }
    return 0;
}
