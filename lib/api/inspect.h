/*
 * The keys of `capture`, `trace`, `record` and `fault`, and the values that they are read into. The
 * tables are constant, and the caller owns the values.
 */
#pragma once

#include "lib/config/setting.h"
#include "lib/net/address.h"

struct number_range {
    uint32_t first, last;
};

enum frame_kind {
    FRAMES_ALL,
    FRAMES_ROCE,
    FRAMES_DATA,
    FRAMES_ACK,
    FRAMES_CNP,
};

/* Which frames are meant, by their headers. */
struct frame_match {
    unsigned kind;                        /* enum frame_kind */
    struct ip_prefix source, destination; /* of version 0 for any */
    struct number_range qp, psn;
};

/*
 * `choice` must come first in each struct of keys that has it, since their tables share its
 * offsets.
 */

struct filter_keys {
    struct frame_match choice;
    const char *text, *bpf;
    const char *ports;
};

enum capture_direction {
    CAPTURE_AUTO,
    CAPTURE_IN,
    CAPTURE_OUT,
    CAPTURE_BOTH,
};

struct capture_keys {
    struct filter_keys filter;
    const char *drops, *file;
    unsigned direction;
    uint64_t count, duration, snap_bytes, buffer_bytes;
};

struct trace_keys {
    struct filter_keys filter;
    uint64_t count, duration;
};

enum record_trigger {
    TRIGGER_QUEUE,
    TRIGGER_PAUSE,
    TRIGGER_MARK,
    TRIGGER_DROP,
    TRIGGER_NOW,
};

struct record_keys {
    const char *out, *ports, *qps;
    unsigned trigger;
    uint64_t priority, threshold_bytes;
    uint64_t interval, before, after, wait;
};

enum fault_action {
    FAULT_DROP,
    FAULT_MARK,
    FAULT_DELAY,
    FAULT_REORDER,
    FAULT_CORRUPT,
    FAULT_STORM,
    FAULT_ACTIONS,
};

struct fault_keys {
    struct frame_match choice;
    const char *ports, *from;
    uint64_t priorities; /* a bit for each */
    double probability;
    uint64_t seed, every, count, duration;
    uint64_t time, distance;
};

extern const struct setting capture_settings[], trace_settings[], record_settings[];
extern const struct setting fault_settings[], delay_settings[], reorder_settings[],
    storm_settings[];

const char *fault_action_name(enum fault_action action);

extern const struct setting_codec range_codec; /* struct number_range */
extern const struct setting_codec hosts_codec; /* struct ip_prefix, of version 0 for any */

static inline bool number_range_is_any(struct number_range range)
{
    return !range.first && range.last == UINT32_MAX;
}
