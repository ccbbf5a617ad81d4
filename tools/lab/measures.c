#include "tools/lab/measures.h"

#include <stdlib.h>

#include "dataplane/stats/ports.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/workers.h"
#include "tools/lab/report/link_sampler.h"

struct link_name {
    char text[2 * sizeof(struct fabric_name)];
};

/* A link's queue is the sum of its priorities', and its paused time the longest of theirs. */
static void read_link(void *context, size_t end, tick_t at, struct link_sample *reading)
{
    struct network *network = context;
    const struct fabric_end *sender = fabric_end(network->fabric, (uint32_t)end);
    const struct station *station = &network->stations[sender->node];
    struct wire *wire = &network->wires[end];

    reading->speed_bps = network->fabric->links[end / 2].speed_bps;
    /* Less what is still to leave of the frame in progress. */
    reading->bytes =
        sub_floor(wire->bytes, bytes_in(sub_floor(wire->free_at, at), reading->speed_bps));
    if (station->host) {
        struct host_counters counters;

        host_read_counters(station->host, at, &counters);
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            reading->paused = max_u64(reading->paused, counters.priorities[priority].paused);
        return;
    }
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        struct queue_stats queue = queue_stats_read(station->sw, sender->port, priority, at);

        reading->queue_area += queue.byte_ticks;
        reading->paused = max_u64(reading->paused, queue.obeyed.elapsed);
        reading->peak_bytes += queue.bytes;
    }
    reading->peak_bytes = max_u64(reading->peak_bytes, wire->peak_queue_bytes);
    wire->peak_queue_bytes = 0;
}

static void sample(void *context)
{
    struct measures *measures = context;

    link_sampler_take(measures->sampler);
    timer_set(measures->flows->network, &measures->timer, link_sampler_due(measures->sampler));
}

int measures_init(struct measures *measures, struct flows *flows, struct error *error)
{
    struct network *network = flows->network;

    *measures = (struct measures){.flows = flows};
    measures->sampler =
        link_sampler_new(2 * (size_t)network->fabric->link_count, read_link, network);
    if (!measures->sampler)
        return error_no_memory(error);
    timer_init(&measures->timer, sample, measures);
    timer_set(network, &measures->timer, link_sampler_due(measures->sampler));
    return 0;
}

void measures_release(struct measures *measures)
{
    link_sampler_free(measures->sampler);
    free(measures->links);
    free(measures->link_names);
    free(measures->groups);
    free(measures->jobs);
    free(measures->iterations);
}

static void count_host(const struct host *host, struct link_result *link, struct results *results)
{
    struct result_totals *totals = &results->totals;
    struct host_counters counters;

    host_read_counters(host, results->end, &counters);
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        link->pauses += counters.priorities[priority].pauses;
    totals->data_frames += counters.qps.data_sent;
    totals->reordered += counters.qps.reordered;
    totals->naks += counters.qps.naks_sent;
    totals->timeouts += counters.qps.timeouts;
    totals->retransmitted += counters.qps.retransmitted;
    totals->cnps += counters.qps.cnps_sent;
}

/* A frame that is dropped as it arrives counts against the link that brought it. */
static void count_port(struct measures *measures, const struct sw *sw, unsigned port, size_t end)
{
    struct port_stats totals = port_stats_read(sw, port);
    struct link_result *link = &measures->links[end];

    for (const struct queue_counters *queue = totals.out.queues;
         queue < totals.out.queues + PRIORITIES; queue++) {
        link->peak_queue_bytes = max_u64(link->peak_queue_bytes, queue->peak_bytes);
        link->pauses += queue->xoff_received;
        link->marks += queue->marked;
    }
    for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
        link->drops += totals.out.drops[reason];
        measures->links[end ^ 1].drops += totals.in.drops[reason];
        measures->drops[reason].count += totals.drops[reason];
    }
}

static void count_link(struct measures *measures, uint32_t end, struct results *results)
{
    struct network *network = measures->flows->network;
    const struct fabric_end *sender = fabric_end(network->fabric, end);
    const struct station *station = &network->stations[sender->node];
    const struct wire_losses *losses = &network->losses[end];
    struct link_result *link = &measures->links[end];
    struct link_sample reading = {0};
    double ticks = (double)max_u64(results->end, 1);

    snprintf(measures->link_names[end].text, sizeof(struct link_name), "%s>%s",
             network->fabric->nodes[sender->node].name.text,
             fabric_port_name(network->fabric, end).text);
    read_link(network, end, results->end, &reading);
    link->name = measures->link_names[end].text;
    link->speed_bps = reading.speed_bps;
    link->bytes = reading.bytes;
    link->use = 8 * (double)reading.bytes * TICKS_PER_S / ticks / (double)reading.speed_bps;
    link->mean_queue_bytes = reading.queue_area / ticks;
    link->paused = reading.paused;
    link->drops += losses->down + losses->errors + losses->ring_full + losses->host_buffer;
    measures->drops[DROP_DEVICE_RX_FULL].count += losses->ring_full;
    measures->drops[DROP_REASONS].count += losses->down;
    measures->drops[DROP_REASONS + 1].count += losses->errors;
    measures->drops[DROP_REASONS + 2].count += losses->host_buffer;
    if (station->host)
        count_host(station->host, link, results);
    else
        count_port(measures, station->sw, sender->port, end);
    results->totals.pauses += link->pauses;
    results->totals.paused += link->paused;
    results->totals.marks += link->marks;
}

static void name_counts(struct measures *measures)
{
    const struct network *network = measures->flows->network;
    struct worker_stats sum = {0};

    for (unsigned reason = 0; reason < DROP_REASONS; reason++)
        measures->drops[reason].name = drop_labels[reason].name;
    measures->drops[DROP_REASONS].name = "cable_cut";
    measures->drops[DROP_REASONS + 1].name = "cable_error";
    measures->drops[DROP_REASONS + 2].name = "host_buffer";
    for (uint32_t i = 0; i < network->fabric->switch_count; i++)
        worker_stats_add_all(network->stations[network->fabric->switches[i]].sw, &sum);

    const struct named_count extras[] = {
        {"moves", sum.counters.moves},
        {"moves_given_up", sum.counters.moves_given_up},
        {"forced_moves", sum.counters.forced_moves},
        {"signals", sum.counters.oam_sent},
        {"signal_bytes", sum.counters.oam_bytes},
        {"untracked_frames", sum.counters.untracked_frames},
    };
    _Static_assert(sizeof(extras) == sizeof(measures->extras), "each needs its place");
    memcpy(measures->extras, extras, sizeof(extras));
}

static bool list_groups(struct measures *measures, struct results *results)
{
    const struct traffic *traffic = measures->flows->traffic;
    size_t count = traffic_group_count(traffic), iterations = 0;

    for (uint32_t i = 0; i < count; i++)
        iterations += traffic_group(traffic, i)->iteration_count;
    results->groups = measures->groups = calloc(count + 1, sizeof(*measures->groups));
    results->jobs = measures->jobs = calloc(count + 1, sizeof(*measures->jobs));
    measures->iterations = calloc(iterations + 1, sizeof(*measures->iterations));
    if (!measures->groups || !measures->jobs || !measures->iterations)
        return false;

    struct iteration_result *next = measures->iterations;
    for (uint32_t i = 0; i < count; i++) {
        const struct traffic_group *group = traffic_group(traffic, i);

        measures->groups[results->group_count++] = group->name;
        if (group->is_job)
            measures->jobs[results->job_count++] = (struct job_result){
                group->name, next, group->iteration_count, group->parallel, group->parallel_count};
        for (uint32_t n = 0; n < group->iteration_count; n++) {
            const struct traffic_iteration *each = &group->iterations[n];

            *next++ = (struct iteration_result){each->start, each->end - each->start,
                                                each->communication, group->bound};
        }
    }
    return true;
}

int measures_finish(struct measures *measures, struct results *results, struct error *error)
{
    struct flows *flows = measures->flows;
    const struct fabric *fabric = flows->network->fabric;

    results->end = network_now(flows->network);
    results->epoch = traffic_time_base(flows->traffic);
    results->host_count = fabric->host_count;
    results->switch_count = fabric->switch_count;
    results->flows = flows->results;
    results->flow_count = flows->count;
    results->drops = measures->drops;
    results->drop_count = ARRAY_SIZE(measures->drops);
    results->extras = measures->extras;
    results->extra_count = ARRAY_SIZE(measures->extras);
    results->link_count = 2 * (size_t)fabric->link_count;
    results->links = measures->links = calloc(results->link_count, sizeof(*measures->links));
    measures->link_names = calloc(results->link_count, sizeof(*measures->link_names));
    if (!measures->links || !measures->link_names || !list_groups(measures, results))
        return error_no_memory(error);
    flows_update_delivered(flows);
    timer_set(flows->network, &measures->timer, TICK_NEVER); /* a caller may run the fabric on */
    link_sampler_finish(measures->sampler, results, measures->links);
    name_counts(measures);
    for (uint32_t end = 0; end < results->link_count; end++)
        count_link(measures, end, results);
    return 0;
}
