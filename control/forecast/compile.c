#include "control/forecast/compile.h"

#include <stdlib.h>

#include "dataplane/stats/switch_info.h"

#define MIN_INCAST_SENDERS 4
#define MAX_PAIR_ENTRIES 16384

struct forecast_compiler {
    struct forecast_compile_input in;
    struct forecast_table *out;
    size_t free_entries; /* how many more pair entries fit */
    tick_t next;
    uint64_t assigned_mbps[MAX_PORTS];
};

static bool is_trusted(const struct job_record *job)
{
    return trust_of(&job->record) >= TRUST_TO_FOLLOW;
}

/* Null if there is no room. */
static struct pair_entry *get_pair_entry(struct forecast_compiler *compiler,
                                         const struct known_host *source,
                                         const struct known_host *destination, uint32_t qp)
{
    uint64_t addresses = pair_entry_key(&source->address, &destination->address);
    struct pair_entry *entry = forecast_table_pair(compiler->out, addresses, qp);

    if (!entry->used && !compiler->free_entries)
        return NULL;
    compiler->free_entries -= !entry->used;
    entry->used = true;
    entry->addresses = addresses;
    entry->qp = qp;
    return entry;
}

/* Of the next hops towards `host` in this plane, the one with the least assigned bandwidth. */
static const struct hop *least_loaded_hop(const struct forecast_compiler *compiler, uint32_t plane,
                                          const struct known_host *host)
{
    const struct tables *tables = sw_tables(compiler->in.sw);
    const struct route *route = fib_lookup(tables->fib, host->address.version, host->address.bytes);
    const struct uplink_set *uplink_set = &compiler->in.topology->uplink_set;
    const struct hop *best = NULL;

    for (const struct uplink *each = uplink_set->uplinks;
         route && each < uplink_set->uplinks + uplink_set->count; each++) {
        for (unsigned i = 0; each->plane == plane && i < route->member_count; i++) {
            const struct hop *hop = route->members[i].hop;

            if (!hop->vlan && hop->port == each->port &&
                (!best || compiler->assigned_mbps[hop->port] < compiler->assigned_mbps[best->port]))
                best = hop;
        }
    }
    return best;
}

static uint32_t plane_of(const struct forecast_compiler *compiler, const struct job_record *job,
                         uint64_t key)
{
    return is_trusted(job) ? path_plan_find_plane(&compiler->in.path_plans->agreed, key) : 0;
}

/*
 * Assigns a next hop to the frames from one `end` of the stream, if that host is local. End 1 sends
 * the ACKs, which return by the stream's plane and so are spread as evenly as the data.
 */
static void compile_path(struct forecast_compiler *compiler, const struct forecast_stream *stream,
                         unsigned end)
{
    const struct known_host *from = stream->pair->ends[end], *to = stream->pair->ends[!end];
    uint32_t plane = from->local ? plane_of(compiler, stream->job, stream->key) : 0;
    const struct hop *hop = plane ? least_loaded_hop(compiler, plane, to) : NULL;
    struct pair_entry *entry =
        hop ? get_pair_entry(compiler, from, to, end ? 0 : stream->qp) : NULL;
    uint64_t mbps = 0;

    if (!entry || entry->hop_id)
        return;
    entry->hop_id = hop->id;
    entry->lasting = stream->lasting;
    entry->acknowledges = (uint8_t)end;
    for (unsigned pattern = 0; !end && pattern < MAX_PATTERNS; pattern++)
        mbps = max_u64(mbps, pair_mbps(stream->pair, stream->fans[pattern]));
    compiler->assigned_mbps[hop->port] += mbps;
}

static uint64_t plane_mbps(const struct uplink_set *uplink_set, uint32_t plane)
{
    uint64_t mbps = 0;

    for (uint32_t i = 0; i < uplink_set->count; i++)
        mbps += uplink_set->uplinks[i].plane == plane ? uplink_set->uplinks[i].mbps : 0;
    return mbps;
}

/*
 * Adds `mbps` to the `shares` of the local ports in this plane, as a fraction of the plane's
 * capacity in `uplink_set`, which is of the leaf that owns the link.
 */
static void add_share(const struct forecast_compiler *compiler, uint8_t *shares,
                      const struct uplink_set *uplink_set, uint32_t plane, uint64_t mbps)
{
    const struct uplink_set *own = &compiler->in.topology->uplink_set;
    uint64_t share = div_round_up(mbps * RESERVED_ONE, max_u64(plane_mbps(uplink_set, plane), 1));

    for (const struct uplink *each = own->uplinks; each < own->uplinks + own->count; each++)
        if (each->plane == plane)
            shares[each->port] = (uint8_t)min_u64(shares[each->port] + share, RESERVED_ONE);
}

static bool starts_within(struct forecast_compiler *compiler,
                          const struct timeline_transfer *transfer, tick_t ahead)
{
    tick_t from = sub_floor(transfer->prediction.start, ahead);

    if (from > compiler->in.now)
        compiler->next = min_u64(compiler->next, from);
    return from <= compiler->in.now;
}

static void reserve(struct forecast_compiler *compiler, const struct timeline_transfer *transfer)
{
    const struct leaf_topology *topology = compiler->in.topology;
    uint32_t plane = plane_of(compiler, transfer->job, stream_key(transfer));
    const struct topology_leaf *leaf = topology_find_leaf(topology, transfer->pair->ends[1]->leaf);
    uint64_t mbps = pair_mbps(transfer->pair, transfer_fan(transfer));

    if (!plane || !starts_within(compiler, transfer, transfer_time(transfer)))
        return;
    if (transfer->pair->ends[0]->local)
        add_share(compiler, compiler->out->reserved, &topology->uplink_set, plane, mbps);
    if (leaf)
        add_share(compiler, forecast_table_far_reserved(compiler->out, leaf->id), &leaf->uplink_set,
                  plane, mbps);
}

static void compile_incast(struct forecast_compiler *compiler,
                           const struct timeline_transfer *transfer)
{
    struct known_host *const *ends = transfer->pair->ends;
    const struct prediction *prediction = &transfer->prediction;
    uint32_t fan_in = transfer->fans[1];

    /* An all-to-all is no incast: its fan-in is high, but so is each sender's fan-out. */
    if (compiler->in.spare_watermarks || !ends[1]->local ||
        fan_in < MIN_INCAST_SENDERS * transfer->fans[0] ||
        !starts_within(compiler, transfer,
                       max_u64(prediction->duration,
                               sub_floor(prediction->start, prediction->announced_at) / 2)))
        return;

    struct pair_entry *entry = get_pair_entry(compiler, ends[0], ends[1], 0);
    if (!entry)
        return;
    entry->fan_in = (uint32_t)max_u64(entry->fan_in, fan_in);
    compiler->out->has_incasts = true;
}

static void compile_transfers(struct forecast_compiler *compiler, const struct job_record *job)
{
    const struct timeline_transfer *each;

    TAILQ_FOREACH (each, &job->open, in_job) {
        const struct host_pair *pair = each->pair;
        struct pair_entry *entry =
            pair->counter ? get_pair_entry(compiler, pair->ends[0], pair->ends[1], 0) : NULL;

        if (entry) {
            entry->tally = pair->counter;
            entry->gap = pair->gap;
        }
        if (each->fans[0] && is_trusted(job)) {
            reserve(compiler, each);
            compile_incast(compiler, each);
        }
    }
}

struct forecast_table *forecast_compile(const struct forecast_compile_input *input, tick_t *next)
{
    const struct leaf_topology *topology = input->topology;
    const struct forecast_streams *streams = input->streams;
    struct forecast_compiler compiler = {.in = *input, .next = *next};

    compiler.free_entries = min_u64(input->timeline->open_count + streams->count, MAX_PAIR_ENTRIES);
    compiler.out = forecast_table_make(compiler.free_entries, topology->leaf_count,
                                       topology->query_count, sw_port_count(input->sw));
    if (!compiler.out)
        return NULL;
    compiler.out->edition = input->path_plans->edition;
    compiler.out->digest = input->path_plans->proposed.digest;
    compiler.out->round = topology->round;
    compiler.out->uplink_set = topology->uplink_set;
    for (uint32_t i = 0; i < topology->leaf_count; i++)
        compiler.out->leaves[i] = topology->leaves[i].id;
    for (uint32_t i = 0; i < topology->query_count; i++)
        compiler.out->queries[i] = topology->queries[i];
    for (unsigned end = 0; end < 2; end++)
        for (size_t i = 0; i < streams->count; i++)
            compile_path(&compiler, &streams->each[i], end);
    for (uint32_t i = 0; i < input->timeline->job_count; i++)
        compile_transfers(&compiler, input->timeline->jobs[i]);
    *next = compiler.next;
    return compiler.out;
}
