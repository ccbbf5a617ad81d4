#include "lib/tune/sample.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* Frames that only arrive together make a short queue, which is not congestion. */
#define CONGESTED_FRAMES 16
#define CONGESTED_PERCENTILE 0.99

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
}

void record_merge_ports(struct tune_record *total, const struct tune_record *part)
{
    add_counts(total, part);
    total->on = max_u64(total->on, part->on);
    total->longest_area = fmax(total->longest_area, part->longest_area);
}

void record_merge_windows(struct tune_record *total, const struct tune_record *part)
{
    add_counts(total, part);
    total->on += part->on;
    total->longest_area += part->longest_area;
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
        .paused = fmin((double)record->paused / fmax(active_ticks(record), 1), 1),
    };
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

struct fluid_link group_link(const struct tune_group *group, const struct tune_record *record,
                             const struct fluid_hosts *hosts)
{
    return (struct fluid_link){
        .speed_bps = group->speed_bps,
        .delay = group->delay,
        .pool_bytes = group->pool_bytes,
        .frame_bytes = frame_bytes_of(group, record),
        .qps = (unsigned)lround(fmin(fmax(record_fan_in(record), 2), INT32_MAX)),
        .ingress_ports = (unsigned)group->ingress_ports,
        .hosts = *hosts,
    };
}
