/* The least time in which a job's links can carry its collectives. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/lab/job/job.h"

/* The bytes that cross a link, or all of a leaf's uplinks. */
struct crossing {
    double up;
    double down;
};

/* By rank for the NICs, by rank again for the links within servers, and then by leaf. */
struct load {
    const struct training_job *job;
    const struct traffic_spec *spec;
    struct crossing *crossings;
};

static size_t crossing_count(const struct load *load)
{
    return 2 * (size_t)load->job->hosts.count + load->spec->leaf_count;
}

static const struct traffic_host *host_of(const struct load *load, size_t rank)
{
    return &load->spec->hosts[load->job->hosts.hosts[rank]];
}

static void add_transfers(struct crossing *from, struct crossing *to, double count,
                          struct traffic_wire_bytes wire)
{
    from->up += count * (double)wire.data;
    to->down += count * (double)wire.data;
    to->up += count * (double)wire.acks;
    from->down += count * (double)wire.acks;
}

static void add_lane(struct load *load, const struct collective *collective, struct lane_id lane)
{
    const struct training_job *job = load->job;
    const struct lane_plan plan = collective_lane(collective, lane);
    struct crossing *nics = load->crossings, *gpus = nics + job->hosts.count;
    struct crossing *leaves = gpus + job->hosts.count;

    for (uint32_t i = 0; i < plan.peers; i++) {
        const struct piece piece = collective_piece(collective, &plan, i);
        const double count = (double)job->shape.qps * plan.pieces / plan.peers;
        const uint32_t from = host_of(load, plan.nic)->leaf, to = host_of(load, piece.peer)->leaf;
        struct traffic_wire_bytes wire = {.data = piece.bytes};

        if (ranks_share_server(job, plan.nic, piece.peer)) {
            gpus[plan.nic].up += count * (double)piece.bytes;
            continue;
        }
        if (load->spec->wire_bytes)
            wire =
                load->spec->wire_bytes(load->spec->context, piece.bytes, job->source.message_bytes);
        add_transfers(&nics[plan.nic], &nics[piece.peer], count, wire);
        if (from != to)
            add_transfers(&leaves[from], &leaves[to], count, wire);
    }
}

static double busiest_ticks(const struct load *load)
{
    const size_t ranks = load->job->hosts.count;
    double ticks = 0;

    for (size_t i = 0; i < crossing_count(load); i++) {
        const struct crossing *each = &load->crossings[i];
        uint64_t speed_bps = i < ranks       ? host_of(load, i)->speed_bps
                             : i < 2 * ranks ? host_of(load, i - ranks)->server_bps
                                             : load->spec->uplink_bps[i - 2 * ranks];

        if (speed_bps)
            ticks = fmax(ticks, fmax(each->up, each->down) * 8 * TICKS_PER_S / (double)speed_bps);
    }
    return ticks;
}

static void count_transfers(struct training_job *job, const struct phase *phase, double times)
{
    const struct collective collective = collective_of(job, phase);
    const struct job_group *group = &job->groups[phase->group];

    for (uint32_t rank = 0; rank < job->hosts.count; rank++) {
        for (uint32_t n = 0; n < group->channels * group->edges; n++) {
            const struct lane_plan plan = collective_lane(&collective, nth_lane(group, rank, n));
            double pieces = times * plan.pieces * (double)(job->shape.qps * job->iteration_goal);

            job->source.transfer_count += pieces;
            job->source.total_bytes += pieces * (double)plan.piece_bytes;
        }
    }
}

/* Returns the phase's own bound, and adds so many times its load to `total`. */
static double add_collective(struct load *own, struct load *total, const struct phase *phase,
                             double times)
{
    const struct collective collective = collective_of(own->job, phase);
    const struct job_group *group = &own->job->groups[phase->group];

    memset(own->crossings, 0, crossing_count(own) * sizeof(*own->crossings));
    for (uint32_t rank = 0; rank < own->job->hosts.count; rank++)
        for (uint32_t n = 0; n < group->channels * group->edges; n++)
            add_lane(own, &collective, nth_lane(group, rank, n));
    for (size_t i = 0; i < crossing_count(own); i++) {
        total->crossings[i].up += times * own->crossings[i].up;
        total->crossings[i].down += times * own->crossings[i].down;
    }
    return busiest_ticks(own);
}

static int compare_collectives(const void *a, const void *b)
{
    const struct phase *x = *(struct phase *const *)a, *y = *(struct phase *const *)b;

    if (x->group != y->group)
        return compare_u64(x->group, y->group);
    return x->kind != y->kind ? compare_u64(x->kind, y->kind) : compare_u64(x->amount, y->amount);
}

/*
 * Equal collectives are worked out once. Those of one communicator follow each other, so their
 * bounds add up. With several, only the sum of their loads is sure to be a bound.
 */
static int measure_sorted(struct training_job *job, const struct source_setup *setup,
                          struct phase **sorted, size_t count, struct crossing *scratch,
                          struct error *error)
{
    struct load own = {job, setup->spec, scratch};
    struct load total = {job, setup->spec, scratch + crossing_count(&own)};
    double sum = 0;

    qsort(sorted, count, sizeof(struct phase *), compare_collectives);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_collectives(&sorted[first], &sorted[end]))
            end++;
        count_transfers(job, sorted[first], (double)(end - first));
        if (source_check_size(setup, job->source.transfer_count, 0, error))
            return -EINVAL;

        double ticks = add_collective(&own, &total, sorted[first], (double)(end - first));
        sum += ticks * (double)(end - first);
        if (source_check_size(setup, 0, sum * (double)job->iteration_goal, error))
            return -EINVAL;
        for (size_t i = first; i < end; i++)
            sorted[i]->least = (tick_t)ticks;
    }
    job->source.group.bound =
        (tick_t)(sorted[count - 1]->group == PARALLEL_ALL ? sum : busiest_ticks(&total));
    return 0;
}

int job_measure(struct training_job *job, const struct source_setup *setup, struct error *error)
{
    const struct load shape = {.job = job, setup->spec};
    struct phase **sorted = calloc(job->phases.count, sizeof(struct phase *));
    struct crossing *scratch = calloc(2 * crossing_count(&shape), sizeof(*scratch));
    double compute_ticks = 0;
    size_t count = 0;

    for (struct phase *phase = job->phases.each;
         sorted && phase < job->phases.each + job->phases.count; phase++) {
        if (phase_sends(job, phase))
            sorted[count++] = phase;
        phase->least = phase->kind == PHASE_COMPUTE ? phase->amount : 0;
        compute_ticks += (double)phase->least * (double)job->iteration_goal;
    }
    compute_ticks *= job->slowdown;

    int result = sorted && scratch ? source_check_size(setup, 0, compute_ticks, error)
                                   : error_no_memory(error);
    if (!result && count && scratch)
        result = measure_sorted(job, setup, sorted, count, scratch, error);
    free(sorted);
    free(scratch);
    return result;
}
