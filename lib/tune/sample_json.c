/*
 * A sample as JSON on the control socket. Different releases exchange these keys: only add to them.
 */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/text.h"
#include "lib/tune/sample.h"

#define GROUP(field) offsetof(struct tune_group, field)
#define RECORD(field) offsetof(struct tune_record, field)
#define SAMPLE(field) offsetof(struct tune_sample, field)
#define LARGEST 1e30 /* so that sums stay finite */

enum field_type {
    FIELD_COUNT,
    FIELD_TIME, /* ticks, sent as nanoseconds */
    FIELD_AREA, /* likewise, of a double */
    FIELD_FLAG,
};

struct field {
    const char *key;
    enum field_type type;
    size_t offset;
    enum {
        REQUIRED,
        OPTIONAL
    } presence; /* the first release sends no optional field */
};

static const struct field group_fields[] = {
    {"priority", FIELD_COUNT, GROUP(priority), REQUIRED},
    {"ports", FIELD_COUNT, GROUP(ports), REQUIRED},
    {"speed_bps", FIELD_COUNT, GROUP(speed_bps), REQUIRED},
    {"delay_ns", FIELD_TIME, GROUP(delay), REQUIRED},
    {"longest_frame_bytes", FIELD_COUNT, GROUP(longest_frame_bytes), REQUIRED},
    {"pool_bytes", FIELD_COUNT, GROUP(pool_bytes), REQUIRED},
    {"inlets", FIELD_COUNT, GROUP(ingress_ports), REQUIRED},
    {"needed_headroom_bytes", FIELD_COUNT, GROUP(needed_headroom_bytes), REQUIRED},
    {"fixed_size", FIELD_FLAG, GROUP(fixed_size), REQUIRED},
    {"fragile", FIELD_FLAG, GROUP(fragile), REQUIRED},
    {"cell_bytes", FIELD_COUNT, GROUP(cell_bytes), OPTIONAL},
    {"xon_bytes", FIELD_COUNT, GROUP(xon_bytes), OPTIONAL},
    {0},
};

static const struct field record_fields[] = {
    {"tx_bytes", FIELD_COUNT, RECORD(bytes), REQUIRED},
    {"marks", FIELD_COUNT, RECORD(marks), REQUIRED},
    {"pauses", FIELD_COUNT, RECORD(pauses), REQUIRED},
    {"drops", FIELD_COUNT, RECORD(drops), REQUIRED},
    {"storms", FIELD_COUNT, RECORD(storms), REQUIRED},
    {"paused_ns", FIELD_TIME, RECORD(paused), REQUIRED},
    {"on_ns", FIELD_TIME, RECORD(on), REQUIRED},
    {"area", FIELD_AREA, RECORD(area), REQUIRED},
    {"longest_area", FIELD_AREA, RECORD(longest_area), REQUIRED},
    {"qps_area", FIELD_AREA, RECORD(qps_area), REQUIRED},
    {"counted_area", FIELD_AREA, RECORD(counted_area), REQUIRED},
    {"frame_bytes", FIELD_COUNT, RECORD(frame_bytes), REQUIRED},
    {"headroom_peak_bytes", FIELD_COUNT, RECORD(headroom_peak_bytes), REQUIRED},
    {"only_receiving_ns", FIELD_TIME, RECORD(only_receiving), OPTIONAL},
    {"busiest_bytes", FIELD_COUNT, RECORD(busiest_bytes), OPTIONAL},
    {"qp_bytes", FIELD_COUNT, RECORD(qp_bytes), OPTIONAL},
    {"qp_ns", FIELD_AREA, RECORD(qp_time), OPTIONAL},
    {"bystander_ns", FIELD_AREA, RECORD(bystander_time), OPTIONAL},
    {"bystander_paused_ns", FIELD_AREA, RECORD(bystander_paused), OPTIONAL},
    {0},
};

static const struct field sample_fields[] = {
    {"disturbed", FIELD_FLAG, SAMPLE(disturbed), OPTIONAL},
    {"window_ns", FIELD_TIME, SAMPLE(length), OPTIONAL},
    {"timed_pairs", FIELD_COUNT, SAMPLE(timed_pairs), OPTIONAL},
    {"steps", FIELD_COUNT, SAMPLE(steps), OPTIONAL},
    {"steps_ns", FIELD_TIME, SAMPLE(step_time), OPTIONAL},
    {0},
};

static const char *const lease_names[] = {"none", "held", "lapsed", "harmed"};

static json_t *time_to_json(tick_t ticks)
{
    return json_integer((json_int_t)(ticks / TICKS_PER_NS));
}

static uint64_t count_from_json(const json_t *value)
{
    return json_integer_value(value) > 0 ? (uint64_t)json_integer_value(value) : 0;
}

static void write_fields(json_t *row, const struct field *fields, const void *values)
{
    for (const struct field *field = fields; field->key; field++) {
        const void *at = (const char *)values + field->offset;

        json_object_set_new(row, field->key,
                            field->type == FIELD_FLAG ? json_boolean(*(const bool *)at)
                            : field->type == FIELD_AREA
                                ? json_real(*(const double *)at / TICKS_PER_NS)
                            : field->type == FIELD_TIME ? time_to_json(*(const tick_t *)at)
                                                        : json_integer(*(const json_int_t *)at));
    }
}

static bool read_fields(const json_t *row, const struct field *fields, void *values)
{
    for (const struct field *field = fields; field->key; field++) {
        const json_t *value = json_object_get(row, field->key);
        void *at = (char *)values + field->offset;

        if (!value && field->presence == REQUIRED)
            return false;
        if (field->type == FIELD_FLAG)
            *(bool *)at = json_is_true(value);
        else if (field->type == FIELD_AREA)
            *(double *)at = fmin(fmax(json_number_value(value), 0), LARGEST) * TICKS_PER_NS;
        else
            *(uint64_t *)at =
                count_from_json(value) * (field->type == FIELD_TIME ? TICKS_PER_NS : 1);
    }
    return true;
}

json_t *sample_to_json(const struct tune_sample *sample)
{
    json_t *rows = json_array(), *watched = json_array();

    for (unsigned i = 0; i < sample->count; i++) {
        json_t *row = json_pack("{ss}", "group", sample->groups[i].name.text);
        json_t *histogram = json_array();

        write_fields(row, group_fields, &sample->groups[i]);
        watermarks_to_json(&sample->groups[i].start, row);
        write_fields(row, record_fields, &sample->records[i]);
        for (unsigned bucket = 0; bucket < QUEUE_BUCKETS; bucket++)
            json_array_append_new(histogram, time_to_json(sample->records[i].histogram[bucket]));
        json_object_set_new(row, "histogram", histogram);
        json_array_append_new(rows, row);
    }
    for (unsigned i = 0; i < sample->watched_count; i++)
        json_array_append_new(watched, json_pack("[II]", (json_int_t)sample->watched[i].key,
                                                 (json_int_t)sample->watched[i].bytes));

    json_t *all = json_pack("{ss so so}", "lease", lease_names[sample->lease], "groups", rows,
                            "watched_qps", watched);
    write_fields(all, sample_fields, sample);
    return all;
}

static bool read_group(json_t *row, struct tune_group *group, struct tune_record *record)
{
    const char *name = json_string_value(json_object_get(row, "group"));
    const json_t *histogram = json_object_get(row, "histogram");

    group->name.text[0] = '\0';
    APPEND(&group->name, "%s", name ? name : "");
    for (unsigned bucket = 0; bucket < QUEUE_BUCKETS; bucket++)
        record->histogram[bucket] =
            count_from_json(json_array_get(histogram, bucket)) * TICKS_PER_NS;
    return name && read_fields(row, group_fields, group) &&
           read_fields(row, record_fields, record) && watermarks_from_json(row, &group->start) &&
           group->speed_bps && group->longest_frame_bytes && group->pool_bytes;
}

/* Each is a pair of its key and its bytes. */
static void read_watched(const json_t *list, struct tune_sample *sample)
{
    sample->watched_count = (unsigned)min_u64(json_array_size(list), TUNE_WATCHED_QPS);
    for (unsigned i = 0; i < sample->watched_count; i++) {
        const json_t *pair = json_array_get(list, i);
        uint64_t bytes = count_from_json(json_array_get(pair, 1));

        sample->watched[i] =
            (struct watched_qp){count_from_json(json_array_get(pair, 0)), bytes, bytes};
    }
}

int sample_from_json(json_t *object, struct tune_sample *sample, struct error *error)
{
    const char *lease = json_string_value(json_object_get(object, "lease"));
    json_t *rows = json_object_get(object, "groups");
    bool valid = lease && json_is_array(rows) && json_array_size(rows) <= TUNE_MAX_GROUPS;

    sample->count = valid ? (unsigned)json_array_size(rows) : 0;
    read_fields(object, sample_fields, sample);
    read_watched(json_object_get(object, "watched_qps"), sample);
    sample->lease = LEASE_EXPIRED;
    for (unsigned i = 0; valid && i < ARRAY_SIZE(lease_names); i++)
        if (!strcmp(lease, lease_names[i]))
            sample->lease = i;
    for (unsigned i = 0; valid && i < sample->count; i++)
        valid = read_group(json_array_get(rows, i), &sample->groups[i], &sample->records[i]);
    return valid ? 0 : error_set(error, EPROTO, "the reply is not a sample for the tuner");
}
