#include "lib/tune/sample.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* Frames that only arrive together make a short queue, which is not congestion. */
#define CONGESTED_FRAMES 16
#define CONGESTED_PERCENTILE 0.99

/* Bystanders that are a smaller share of the QPs than this count for less. */
#define LEAST_BYSTANDER_SHARE 0.1

int sample_find(const struct tune_sample *sample, const char *name)
{
    for (unsigned i = 0; i < sample->count; i++)
        if (!strcmp(sample->groups[i].name.text, name))
            return (int)i;
    return -1;
}

static uint64_t headroom_of(const struct tune_group *group)
{
    return group->start.headroom_bytes == SETTING_AUTO ? group->needed_headroom_bytes
                                                       : group->start.headroom_bytes;
}

int sample_add_group(struct tune_sample *sample, const struct tune_group *group,
                     struct error *error)
{
    int index = sample_find(sample, group->name.text);

    if (index < 0) {
        if (sample->count == TUNE_MAX_GROUPS)
            return error_set(error, E2BIG, "the tuner takes at most %d groups of ports",
                             TUNE_MAX_GROUPS);
        sample->groups[sample->count] = *group;
        sample->records[sample->count] = (struct tune_record){0};
        return (int)sample->count++;
    }

    struct tune_group *known = &sample->groups[index];
    if (known->start.headroom_bytes != group->start.headroom_bytes)
        known->start.headroom_bytes = max_u64(headroom_of(known), headroom_of(group));
    known->ports += group->ports;
    known->delay = max_u64(known->delay, group->delay);
    known->longest_frame_bytes = max_u64(known->longest_frame_bytes, group->longest_frame_bytes);
    known->pool_bytes = min_u64(known->pool_bytes, group->pool_bytes);
    known->ingress_ports = max_u64(known->ingress_ports, group->ingress_ports);
    known->needed_headroom_bytes =
        max_u64(known->needed_headroom_bytes, group->needed_headroom_bytes);
    known->fixed_size |= group->fixed_size;
    known->fragile |= group->fragile;
    known->start.ecn |= group->start.ecn;
    return index;
}

static void add_counts(struct tune_record *total, const struct tune_record *part)
{
    total->bytes += part->bytes;
    total->marks += part->marks;
    total->pauses += part->pauses;
    total->drops += part->drops;
    total->storms += part->storms;
    total->paused += part->paused;
    total->area += part->area;
    for (unsigned i = 0; i < QUEUE_BUCKETS; i++)
        total->histogram[i] += part->histogram[i];
    total->qps_area += part->qps_area;
    total->counted_area += part->counted_area;
    total->frame_bytes = max_u64(total->frame_bytes, part->frame_bytes);
    total->headroom_peak_bytes = max_u64(total->headroom_peak_bytes, part->headroom_peak_bytes);
    total->qp_bytes = max_u64(total->qp_bytes, part->qp_bytes);
    total->only_receiving += part->only_receiving;
    total->qp_time += part->qp_time;
    total->bystander_time += part->bystander_time;
    total->bystander_paused += part->bystander_paused;
}

void record_merge_ports(struct tune_record *total, const struct tune_record *part)
{
    add_counts(total, part);
    total->on = max_u64(total->on, part->on);
    total->longest_area = fmax(total->longest_area, part->longest_area);
    total->busiest_bytes = max_u64(total->busiest_bytes, part->busiest_bytes);
}

void record_merge_windows(struct tune_record *total, const struct tune_record *part)
{
    add_counts(total, part);
    total->on += part->on;
    total->longest_area += part->longest_area;
    total->busiest_bytes += part->busiest_bytes;
}

/* A reading that races with its worker may exceed the next one, so differences stop at 0. */
struct tune_record record_difference(const struct tune_record *after,
                                     const struct tune_record *before)
{
    struct tune_record record = *after;

    record.bytes = record.busiest_bytes = sub_floor(after->bytes, before->bytes);
    record.marks = sub_floor(after->marks, before->marks);
    record.pauses = sub_floor(after->pauses, before->pauses);
    record.drops = sub_floor(after->drops, before->drops);
    record.storms = sub_floor(after->storms, before->storms);
    record.paused = sub_floor(after->paused, before->paused);
    record.area = record.longest_area = fmax(after->area - before->area, 0);
    record.on = 0;
    for (unsigned i = 0; i < QUEUE_BUCKETS; i++) {
        record.histogram[i] = sub_floor(after->histogram[i], before->histogram[i]);
        record.on += record.histogram[i];
    }
    return record;
}

static void merge_watched(struct tune_sample *total, const struct tune_sample *part)
{
    struct watched_qp merged[TUNE_WATCHED_QPS];
    const struct watched_qp *a = total->watched, *a_end = a + total->watched_count;
    const struct watched_qp *b = part->watched, *b_end = b + part->watched_count;
    unsigned count = 0;

    while (count < TUNE_WATCHED_QPS && (a < a_end || b < b_end)) {
        struct watched_qp next = b == b_end || (a < a_end && a->key <= b->key) ? *a++ : *b++;

        for (; b < b_end && b->key == next.key; b++) {
            next.bytes += b->bytes;
            next.most_bytes = max_u64(next.most_bytes, b->most_bytes);
        }
        merged[count++] = next;
    }
    memcpy(total->watched, merged, count * sizeof(merged[0]));
    total->watched_count = count;
}

int sample_merge(struct tune_sample *total, const struct tune_sample *part, struct error *error)
{
    for (unsigned i = 0; i < part->count; i++) {
        int index = sample_add_group(total, &part->groups[i], error);

        if (index < 0)
            return index;
        record_merge_ports(&total->records[index], &part->records[i]);
    }
    total->length = max_u64(total->length, part->length);
    total->lease = part->lease > total->lease ? part->lease : total->lease;
    total->disturbed |= part->disturbed;
    total->timed_pairs += part->timed_pairs;
    total->steps += part->steps;
    total->step_time += part->step_time;
    merge_watched(total, part);
    return 0;
}

struct tune_record sample_total(const struct tune_sample *sample)
{
    struct tune_record total = {0};

    for (unsigned i = 0; i < sample->count; i++)
        record_merge_ports(&total, &sample->records[i]);
    return total;
}

static double active_ticks(const struct tune_record *record)
{
    double ticks = 0;

    for (unsigned i = 0; i < QUEUE_BUCKETS; i++)
        ticks += (double)record->histogram[i];
    return ticks;
}

struct tune_metrics record_metrics(const struct tune_record *record)
{
    double on = fmax((double)record->on, 1);

    return (struct tune_metrics){
        .throughput_bps = 8.0 * TICKS_PER_S * (double)record->bytes / on,
        .delay_ns = record->area / fmax((double)record->bytes, 1) / TICKS_PER_NS,
        .queue_bytes = record->longest_area / on,
        .paused = fmin((double)record->paused /
                           fmax(active_ticks(record) + (double)record->only_receiving, 1),
                       1),
        .bystanders_paused =
            record->bystander_paused /
            fmax(fmax(record->bystander_time, LEAST_BYSTANDER_SHARE * record->qp_time), 1),
    };
}

/* How many of the switches the mean byte crossed. Rounding removes what queues held meanwhile. */
static double mean_crossings(const struct tune_sample *sample)
{
    double bytes = 0, once = 0;

    for (const struct watched_qp *qp = sample->watched;
         qp < sample->watched + sample->watched_count; qp++) {
        bytes += (double)qp->bytes;
        once +=
            (double)qp->bytes / fmax(round((double)qp->bytes / fmax((double)qp->most_bytes, 1)), 1);
    }
    return once > 0 ? bytes / once : 1;
}

struct tune_metrics sample_metrics(const struct tune_sample *sample)
{
    struct tune_record total = sample_total(sample);
    struct tune_metrics measure = record_metrics(&total);

    measure.throughput_bps /= mean_crossings(sample);
    measure.step_ns = (double)sample->step_time / fmax((double)sample->steps, 1) / TICKS_PER_NS;
    return measure;
}

uint64_t record_percentile_bytes(const struct tune_record *record, double share)
{
    double left = share * active_ticks(record);
    unsigned bucket = 0;

    for (; bucket + 1 < QUEUE_BUCKETS; bucket++) {
        left -= (double)record->histogram[bucket];
        if (left <= 0)
            break;
    }
    return UINT64_C(1) << (QUEUE_BUCKET_SHIFT + bucket);
}

double record_fan_in(const struct tune_record *record)
{
    return record->counted_area > 0 ? record->qps_area / record->counted_area : 0;
}

static uint64_t frame_bytes_of(const struct tune_group *group, const struct tune_record *record)
{
    return record->frame_bytes ? record->frame_bytes : group->longest_frame_bytes;
}

/* One long queue among many idle ones hardly shows in the histogram, so its mean is checked too. */
bool record_is_congested(const struct tune_record *record, const struct tune_group *group)
{
    uint64_t short_bytes = CONGESTED_FRAMES * frame_bytes_of(group, record);

    return record->marks || record->pauses ||
           record_percentile_bytes(record, CONGESTED_PERCENTILE) > 2 * short_bytes ||
           record_metrics(record).queue_bytes > (double)short_bytes;
}

struct model_link group_link(const struct tune_group *group, const struct tune_record *record,
                             const struct model_hosts *hosts, uint64_t max_frames)
{
    return (struct model_link){
        .speed_bps = group->speed_bps,
        .delay = group->delay,
        .pool_bytes = group->pool_bytes,
        .frame_bytes = frame_bytes_of(group, record),
        .qps = (unsigned)lround(fmin(fmax(record_fan_in(record), 2), INT32_MAX)),
        .ingress_ports = (unsigned)group->ingress_ports,
        .hosts = *hosts,
        .transfer_bytes = record->qp_bytes ? record->qp_bytes : UINT64_MAX,
        .max_frames = max_frames,
    };
}
