#include "control/forecast/compile.h"

#include <stdlib.h>

#include "dataplane/stats/forecast.h"
#include "dataplane/stats/switch_info.h"
#include "lib/forecast/bursts.h"
#include "lib/forecast/first_paths.h"

#define MIN_INCAST_SENDERS 4
#define MAX_PAIR_ENTRIES 16384
#define MAX_STREAMS 4096
#define INTRODUCTION_TIME TICKS_PER_S /* for which an announced QP's far leaf is sought */
#define DEFAULT_ROCE_DSCP 26

struct forecast_compiler {
    struct planner *planner;
    struct forecast_table *out;
    size_t free_entries, free_streams; /* how many more fit */
    tick_t now, next;
    uint64_t awaited_mbps; /* of the streams that have not begun */
};

static bool is_followed(const struct timeline_transfer *transfer)
{
    return transfer->fans[0] && trust_of(&transfer->job->record) >= TRUST_TO_FOLLOW;
}

/* Null if there is no room. */
static struct pair_entry *get_pair_entry(struct forecast_compiler *compiler,
                                         const struct host_pair *pair)
{
    uint64_t addresses = pair_entry_key(&pair->ends[0]->address, &pair->ends[1]->address);
    struct pair_entry *entry = forecast_table_pair(compiler->out, addresses);

    if (!entry->used && !compiler->free_entries)
        return NULL;
    compiler->free_entries -= !entry->used;
    entry->used = true;
    entry->addresses = addresses;
    return entry;
}

/* Sets field by field, since tables are compared as bytes. Null if there is no room. */
static struct announced_stream *add_stream(struct forecast_compiler *compiler,
                                           const struct ip_address *source,
                                           const struct ip_address *destination, uint8_t dscp)
{
    if (!compiler->free_streams)
        return NULL;

    struct announced_stream *stream = &compiler->out->streams[compiler->out->stream_count++];
    compiler->free_streams--;
    stream->flow_hdr.source = *source;
    stream->flow_hdr.destination = *destination;
    stream->flow_hdr.dscp = dscp < DSCP_VALUES ? dscp : DEFAULT_ROCE_DSCP;
    stream->flow_hdr.priority =
        sw_config(compiler->planner->sw)->dscp_priority[stream->flow_hdr.dscp];
    return stream;
}

static bool starts_within(struct forecast_compiler *compiler,
                          const struct timeline_transfer *transfer, tick_t ahead)
{
    tick_t from = sub_floor(transfer->prediction.start, ahead);

    if (from > compiler->now)
        compiler->next = min_u64(compiler->next, from);
    return from <= compiler->now;
}

/* From then on its own frames keep its reservation, so a wrong size does not prolong that. */
static tick_t half_done_at(const struct timeline_transfer *transfer)
{
    return transfer->prediction.start + transfer->prediction.duration / 2;
}

/* What has not begun, and may not, takes no link from other jobs that are sending. */
static bool has_room(const struct forecast_compiler *compiler,
                     const struct timeline_transfer *transfer)
{
    const struct planner *planner = compiler->planner;
    const uint64_t others_mbps = planner->turns.used_mbps - transfer->job->used_mbps;

    return !others_mbps ||
           planner->turns.used_mbps + compiler->awaited_mbps + transfer_mbps(transfer) <=
               uplinks_towards(planner->sw, &transfer->pair->ends[1]->address).mbps;
}

/* A host's later transfers wait until its earlier ones are over, since they will not meet. */
static void compile_stream(struct forecast_compiler *compiler,
                           const struct timeline_transfer *transfer)
{
    struct known_host *const *ends = transfer->pair->ends;

    if (!ends[0]->local || ends[1]->local || transfer->prediction.start > ends[0]->burst_until ||
        transfer->has_begun || half_done_at(transfer) < compiler->now ||
        !starts_within(compiler, transfer,
                       plan_lead_time(compiler->planner->sw, &ends[0]->address)) ||
        !has_room(compiler, transfer))
        return;
    compiler->awaited_mbps += transfer_mbps(transfer);

    struct announced_stream *stream =
        add_stream(compiler, &ends[0]->address, &ends[1]->address, FORECAST_ANY_DSCP);
    compiler->next = min_u64(compiler->next, half_done_at(transfer) + 1);
    if (stream) {
        if (!transfer->pair->first_path)
            first_paths_guess(&compiler->planner->timeline, transfer,
                              uplinks_towards(compiler->planner->sw, &ends[1]->address).count);
        stream->first_path = transfer->pair->first_path;
        stream->flow_hdr.qp = transfer->qp;
        stream->fan_out = transfer->fans[0];
    }
}

static void compile_marking(struct forecast_compiler *compiler,
                            const struct timeline_transfer *transfer)
{
    const struct prediction *prediction = &transfer->prediction;
    uint32_t fan_in = transfer->fans[1];

    if (compiler->planner->spare_watermarks ||
        !sw_config(compiler->planner->sw)->listener.watermarks ||
        !(transfer->pair->ends[0]->local || transfer->pair->ends[1]->local) ||
        !starts_within(compiler, transfer,
                       max_u64(prediction->duration,
                               sub_floor(prediction->start, prediction->announced_at) / 2)))
        return;

    struct pair_entry *entry = get_pair_entry(compiler, transfer->pair);
    if (!entry)
        return;
    /* An all-to-all is no incast: its fan-in is high, but so is each sender's fan-out. */
    if (fan_in < MIN_INCAST_SENDERS * transfer->fans[0]) {
        entry->is_unmarked = !entry->fan_in;
    } else if (transfer->pair->ends[1]->local) {
        entry->fan_in = (uint32_t)max_u64(entry->fan_in, fan_in);
        entry->is_unmarked = false;
        compiler->out->has_incasts = true;
    }
}

static void compile_transfers(struct forecast_compiler *compiler, const struct job_record *job)
{
    const struct timeline_transfer *each;

    TAILQ_FOREACH (each, &job->open, in_job)
        each->pair->ends[0]->burst_until = TICK_NEVER;
    TAILQ_FOREACH (each, &job->open, in_job) {
        tick_t *until = &each->pair->ends[0]->burst_until;

        if (is_followed(each))
            *until = min_u64(*until, half_done_at(each));
    }
    TAILQ_FOREACH (each, &job->open, in_job) {
        struct pair_entry *entry =
            each->pair->counter ? get_pair_entry(compiler, each->pair) : NULL;

        if (entry) {
            entry->tally = each->pair->counter;
            entry->gap = each->pair->gap;
        }
        if (is_followed(each)) {
            compile_stream(compiler, each);
            compile_marking(compiler, each);
        }
    }
}

/* A QP that an agent has just announced gets its paths probed before its first frame. */
static void compile_qps(struct forecast_compiler *compiler)
{
    const struct sw *sw = compiler->planner->sw;
    const struct announced_qp *each;

    TAILQ_FOREACH (each, &compiler->planner->qps.list, link)
        if (each->first_at + INTRODUCTION_TIME > compiler->now &&
            host_is_local(sw, &each->qp.local) && !host_is_local(sw, &each->qp.peer) &&
            add_stream(compiler, &each->qp.local, &each->qp.peer, each->qp.dscp))
            compiler->next = min_u64(compiler->next, each->first_at + INTRODUCTION_TIME);
}

struct forecast_table *forecast_compile(struct planner *planner, tick_t now, tick_t *next)
{
    const struct timeline *timeline = &planner->timeline;
    struct forecast_compiler compiler = {
        planner, .free_entries = min_u64(timeline->open_count, MAX_PAIR_ENTRIES),
        .free_streams = min_u64((uint64_t)timeline->open_count + planner->qps.count, MAX_STREAMS),
        .now = now, .next = *next};

    compiler.out = forecast_table_make(compiler.free_entries, compiler.free_streams);
    if (!compiler.out)
        return NULL;
    for (uint32_t i = 0; i < timeline->job_count; i++)
        compile_transfers(&compiler, timeline->jobs[i]);
    compile_qps(&compiler);
    memcpy(compiler.out->yielding, planner->turns.yielding, sizeof(compiler.out->yielding));
    *next = compiler.next;
    return compiler.out;
}
