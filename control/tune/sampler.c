#include "control/tune/sampler.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "dataplane/stats/buffer.h"
#include "dataplane/stats/qps.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"
#include "lib/text.h"
#include "lib/units.h"

/*
 * A QP counts as active if it sent within the time that its port takes for this many bytes. At a
 * NIC's minimum rate, a QP sends a frame in about half that time.
 */
#define ACTIVE_QP_BYTES (2 << 20)
#define DATA_FRAME_BYTES 128   /* ACKs and CNPs are shorter */
#define MAX_QPS_PER_SCAN 16384 /* of a larger table, every nth is read */

/* A queue is short if its mean wait is below this part of the switch's longest. */
#define SHORT_WAIT_DIVISOR 4

struct tune_group sampler_describe_port(const struct sw *sw, unsigned port, unsigned priority)
{
    const struct config *config = sw_config(sw);
    const struct port_config *given = &config->ports[port];
    const struct priority_config *marks = &given->priorities[priority];
    const struct buffer_profile *profile = sw_tables(sw)->profile;
    const struct port_profile *port_profile = &profile->ports[port];

    return (struct tune_group){
        .priority = priority,
        .ports = 1,
        .speed_bps = port_profile->speed_bps ? port_profile->speed_bps : port_profile->wire_bps,
        .delay = given->delay,
        .longest_frame_bytes = mtu_frame_bytes((uint32_t)given->mtu),
        .pool_bytes = (uint64_t)profile->shared[CELLS] * profile->cell_bytes,
        .ingress_ports = config_count_ports(config) - 1,
        .needed_headroom_bytes =
            (uint64_t)port_profile->needed_headroom_cells * profile->cell_bytes,
        .fixed_size = config->buffer.size_bytes != SETTING_AUTO && !profile->shared_headroom_cells,
        .fragile = profile->shared_headroom_cells || given->pfc_send == PFC_SEND_OFF ||
                   strcmp(config->policies[POLICY_BUFFER].schema->name, "dynamic"),
        .start = {marks->ecn.min_bytes, marks->ecn.max_bytes, marks->ecn.probability, marks->alpha,
                  marks->xon_offset_bytes, marks->headroom_bytes, marks->ecn.enabled},
        .xon_bytes = marks->xon_bytes,
        .cell_bytes = profile->cell_bytes,
    };
}

static uint64_t drops_of(const struct tune_sampler *sampler, const struct sampled_queue *sampled)
{
    const struct sampler_source *source = &sampler->source;
    uint64_t drops = pg_stats_read(source->sw, sampled->port, sampled->priority).counters.dropped;

    /*
     * A device does not know the priority of what it lost, so that counts against the port's first
     * lossless priority.
     */
    if (source->device_drops && (sampled == sampler->sampled || sampled[-1].port != sampled->port))
        drops += source->device_drops(source->context, sampled->port);
    return drops;
}

static const struct pfc_storm *storm_of(const struct tune_sampler *sampler,
                                        const struct sampled_queue *sampled)
{
    return &sampler->source.watchdog->storms[sampled->port][sampled->priority];
}

static struct tune_record read_counters(const struct tune_sampler *sampler,
                                        const struct sampled_queue *sampled, tick_t now)
{
    const struct sw *sw = sampler->source.sw;
    struct queue_stats queue = queue_stats_read(sw, sampled->port, sampled->priority, now);
    struct tune_record counters = {
        .bytes = queue.counters.bytes,
        .marks = queue.counters.marked,
        .pauses = queue.counters.xoff_sent,
        .drops = drops_of(sampler, sampled),
        .storms = storm_of(sampler, sampled)->detected,
        .paused = queue.imposed.elapsed,
        .area = queue.byte_ticks,
    };

    queue_histogram_read(sw, sampled->port, sampled->priority, now, counters.histogram);
    return counters;
}

static int add_queue(struct tune_sampler *sampler, unsigned port, unsigned priority, bool is_fabric,
                     struct error *error)
{
    const struct sampler_source *source = &sampler->source;
    struct tune_group group = sampler_describe_port(source->sw, port, priority);

    if (source->name_role)
        source->name_role(source->context, port, &group.name);
    else
        APPEND(&group.name, "%s", is_fabric ? "fabric" : "host");
    APPEND(&group.name, "/%s/%u", speed_text(group.speed_bps).text, priority);

    int index = sample_add_group(sampler->groups, &group, error);
    if (index < 0)
        return index;
    sampler->indexes[port][priority] = (int)sampler->count;
    sampler->sampled[sampler->count++] =
        (struct sampled_queue){.port = port, .priority = priority, .group = (unsigned)index};
    return 0;
}

static void open_window(struct tune_sampler *sampler, struct sampled_queue *sampled, tick_t now)
{
    sampled->before = read_counters(sampler, sampled, now);
    sampled->last_area = sampled->before.area;
    sampled->last_bytes = sampled->before.bytes;
    sampled->last_paused = sampled->before.paused;
}

int sampler_init(struct tune_sampler *sampler, const struct sampler_source *source, tick_t now,
                 struct error *error)
{
    const struct tables *tables = sw_tables(source->sw);
    unsigned port_count = sw_port_count(source->sw), count = 1;
    int result = 0;

    for (unsigned port = 0; port < port_count; port++)
        count += (unsigned)__builtin_popcount(tables->profile->ports[port].lossless);
    *sampler = (struct tune_sampler){
        .source = *source,
        .groups = calloc(1, sizeof(*sampler->groups)),
        .sampled = calloc(count, sizeof(*sampler->sampled)),
        .indexes = calloc(sw_port_capacity(source->sw) + 1, sizeof(*sampler->indexes)),
        .watch = source->loop ? qp_watch_new() : NULL,
        .window_at = now,
        .counted_at = now,
        .clears = tables->clears,
    };
    if (!sampler->groups || !sampler->sampled || !sampler->indexes ||
        (source->loop && !sampler->watch))
        return error_no_memory(error);
    memset(sampler->indexes, -1, sw_port_capacity(source->sw) * sizeof(*sampler->indexes));
    for (unsigned port = 0; port < port_count; port++)
        FOR_EACH_BIT (priority, tables->profile->ports[port].lossless)
            if (!result)
                result = add_queue(sampler, port, priority,
                                   portset_has(&tables->fib->member_ports, port), error);
    for (unsigned i = 0; i < sampler->count; i++)
        open_window(sampler, &sampler->sampled[i], now);
    return result;
}

void sampler_release(struct tune_sampler *sampler)
{
    free(sampler->groups);
    free(sampler->sampled);
    free(sampler->indexes);
    free(sampler->watch);
    *sampler = (struct tune_sampler){0};
}

static struct sampled_queue *queue_at(struct tune_sampler *sampler, unsigned port,
                                      unsigned priority)
{
    return port < sw_port_count(sampler->source.sw) && sampler->indexes[port][priority] >= 0
               ? &sampler->sampled[sampler->indexes[port][priority]]
               : NULL;
}

/* A bystander's time is booked to its ingress port, whose pauses hold it up. */
static void count_time(struct sampled_queue *ingress, const struct sampled_queue *egress,
                       double time)
{
    ingress->seen.qp_time += time;
    if (egress->is_short) {
        ingress->seen.bystander_time += time;
        ingress->seen.bystander_paused += time * ingress->paused_share;
    }
}

static void count_qps(struct tune_sampler *sampler, unsigned worker, tick_t now, tick_t recently)
{
    const struct sw *sw = sampler->source.sw;
    uint32_t touched = qp_table_stats_read(sw, worker).touched;
    uint32_t stride = touched / MAX_QPS_PER_SCAN + 1;
    struct qp_view qp;

    for (struct qp_cursor at = {worker, sampler->scans % stride}; at.entry < touched;
         at.entry += stride) {
        struct sampled_queue *egress =
            qp_stats_read(sw, at, &qp) ? queue_at(sampler, qp.egress, qp.priority) : NULL;

        if (!egress || qp.bytes <= DATA_FRAME_BYTES * qp.frames)
            continue;

        struct sampled_queue *ingress = queue_at(sampler, qp.ingress, qp.priority);
        tick_t time = sub_floor(qp.last_seen, sampler->counted_at);
        if (time && ingress)
            count_time(ingress, egress, (double)time * stride);
        if (time && sampler->watch)
            qp_watch_offer(sampler->watch, at, &qp);

        pace_t pace = pace_of(sampler->groups->groups[egress->group].speed_bps);
        if (sub_floor(now, qp.last_seen) > max_u64(recently, pace_ticks(pace, ACTIVE_QP_BYTES)))
            continue;
        egress->qps += stride;
        egress->seen.frame_bytes =
            max_u64(egress->seen.frame_bytes, qp.bytes / max_u64(qp.frames, 1));
        egress->seen.qp_bytes = max_u64(egress->seen.qp_bytes, qp.bytes);
    }
}

/* Reads how a queue has fared since the latest count. */
static void review_queue(const struct tune_sampler *sampler, struct sampled_queue *sampled,
                         tick_t now)
{
    const struct tune_group *group = &sampler->groups->groups[sampled->group];
    struct queue_stats queue =
        queue_stats_read(sampler->source.sw, sampled->port, sampled->priority, now);

    sampled->qps = 0;
    sampled->area = fmax(queue.byte_ticks - sampled->last_area, 0);
    sampled->wait = sampled->area / (double)(sub_floor(queue.counters.bytes, sampled->last_bytes) +
                                             group->longest_frame_bytes);

    sampled->paused_share = fmin((double)sub_floor(queue.imposed.elapsed, sampled->last_paused) /
                                     (double)max_u64(now - sampler->counted_at, 1),
                                 1);
    sampled->last_area = queue.byte_ticks;
    sampled->last_bytes = queue.counters.bytes;
    sampled->last_paused = queue.imposed.elapsed;
}

void sampler_count_qps(struct tune_sampler *sampler, tick_t now, tick_t recently)
{
    struct sampled_queue *const end = sampler->sampled + sampler->count;
    double longest_wait = 0;

    for (struct sampled_queue *sampled = sampler->sampled; sampled < end; sampled++) {
        review_queue(sampler, sampled, now);
        longest_wait = fmax(longest_wait, sampled->wait);
    }
    for (struct sampled_queue *sampled = sampler->sampled; sampled < end; sampled++)
        sampled->is_short = sampled->wait < longest_wait / SHORT_WAIT_DIVISOR;
    for (unsigned worker = 0; worker < sw_worker_count(sampler->source.sw); worker++)
        count_qps(sampler, worker, now, recently);
    for (struct sampled_queue *sampled = sampler->sampled; sampled < end; sampled++) {
        sampled->seen.qps_area += sampled->area * sampled->qps;
        sampled->seen.counted_area += sampled->qps ? sampled->area : 0;
    }
    sampler->counted_at = now;
    sampler->scans++;
}

void sampler_watch_qps(struct tune_sampler *sampler, tick_t now)
{
    const struct control_loop *loop = sampler->source.loop;

    if (loop)
        qp_watch_poll(sampler->watch, sampler->source.sw,
                      loop->options.forecasts ? loop->options.forecasts(loop) : NULL, now);
}

static struct tune_record close_window(struct tune_sampler *sampler, struct sampled_queue *sampled,
                                       tick_t now)
{
    const struct sw *sw = sampler->source.sw;
    const struct tune_record before = sampled->before;

    open_window(sampler, sampled, now);

    struct tune_record record = record_difference(&sampled->before, &before);
    record_merge_ports(&record, &sampled->seen);
    sampled->seen = (struct tune_record){0};
    record.storms = max_u64(record.storms, storm_of(sampler, sampled)->active);
    record.headroom_peak_bytes =
        (uint64_t)sw_tables(sw)->profile->cell_bytes *
        pg_stats_read(sw, sampled->port, sampled->priority).headroom_peak_cells;
    return record;
}

void sampler_take_sample(struct tune_sampler *sampler, tick_t now, struct tune_sample *sample)
{
    uint32_t clears = sw_tables(sampler->source.sw)->clears;
    unsigned only_receiving[TUNE_MAX_GROUPS] = {0};
    tick_t on = 0;

    assert(now >= sampler->window_at);
    sampler_count_qps(sampler, now, 0);
    *sample = *sampler->groups;
    sample->length = now - sampler->window_at;
    sample->disturbed = clears != sampler->clears;
    for (unsigned i = 0; i < sampler->count; i++) {
        struct tune_record record = close_window(sampler, &sampler->sampled[i], now);

        record_merge_ports(&sample->records[sampler->sampled[i].group], &record);
        only_receiving[sampler->sampled[i].group] += !record.on && record.qp_time > 0;
        on = max_u64(on, record.on);
    }
    /* A port whose sender's ACKs have another priority is in use too. */
    for (unsigned i = 0; i < sample->count; i++)
        sample->records[i].only_receiving = only_receiving[i] * on;
    sampler_watch_qps(sampler, now);
    if (sampler->watch)
        qp_watch_take(sampler->watch, sample);
    sampler->window_at = now;
    sampler->clears = clears;
}

uint64_t sampler_loss_count(const struct tune_sampler *sampler)
{
    uint64_t loss_count = 0;

    for (unsigned i = 0; i < sampler->count; i++)
        loss_count += drops_of(sampler, &sampler->sampled[i]) +
                      storm_of(sampler, &sampler->sampled[i])->detected;
    return loss_count;
}
