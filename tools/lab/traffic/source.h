/* The interface that each kind of traffic source implements for traffic.c. */
#pragma once

#include "lib/config/setting.h"
#include "tools/lab/traffic/setup.h"

#define SOURCE_MAX_TRANSFERS 1000000000
#define SOURCE_MAX_DAYS 30
#define SOURCE_DEFAULT_PORT 100

/* The first member of each kind's own struct, which starts zeroed but for its settings. */
struct traffic_source {
    const struct traffic_source_type *type;
    struct traffic_group group;
    const struct traffic_host *hosts;
    struct random random; /* seeded by the section's name too, so other sections do not affect it */

    /* Settings that several kinds share. Texts are read through `struct source_setup`, not from
     * here. */
    const char *unused_text;
    tick_t start;
    uint64_t priority;
    uint64_t message_bytes;
    bool across_leaves;
    bool forecast;

    /* For `prepare` to fill in. Doubles, so that a product past the limit cannot wrap. */
    double transfer_count;
    double total_bytes;
    uint32_t connection_count; /* the source numbers its connections from 0 */
    tick_t first_in_file;      /* a flow file's earliest start, else TICK_NEVER */

    /* Set once every source is prepared. */
    tick_t time_base;
    uint32_t first_connection;
};

struct traffic_source_type {
    const char *kind;
    size_t size;
    const struct setting *settings;
    int (*prepare)(struct traffic_source *source, struct source_setup *setup, struct error *error);
    /* Frees what `prepare` made, even if that failed or never ran. */
    void (*release)(struct traffic_source *source);
    tick_t (*next_time)(const struct traffic_source *source);
    /* Gives the hosts and bytes of the transfer at next_time. The other fields have defaults. */
    void (*pop)(struct traffic_source *source, struct transfer *transfer);
    /* The rest may be null. */
    void (*delivered)(struct traffic_source *source, const struct transfer *transfer, tick_t now);
    void (*completed)(struct traffic_source *source, const struct transfer *transfer, tick_t now);
    tick_t (*next_forecast_time)(const struct traffic_source *source);
    void (*announce)(struct traffic_source *source, tick_t now,
                     const struct traffic_forecast_sink *sink);
};

extern const struct traffic_source_type file_source;
extern const struct traffic_source_type flow_source;
extern const struct traffic_source_type incast_source;
extern const struct traffic_source_type permutation_source;
extern const struct traffic_source_type poisson_source;
extern const struct traffic_source_type recording_source;
extern const struct traffic_source_type job_source;

/* clang-format off */
#define SOURCE_TEXT(key, what) \
    {key, SETTING_TEXT, offsetof(struct traffic_source, unused_text), .help = what}
#define SOURCE_PATTERN SOURCE_TEXT("pattern", "The kind of traffic")
#define SOURCE_START \
    {"start", SETTING_TIME, offsetof(struct traffic_source, start), "0s", "0s", "86400s", \
     .help = "Wait this long before beginning"}
#define SOURCE_PRIORITY \
    {"priority", SETTING_COUNT, offsetof(struct traffic_source, priority), "3", "0", "7", \
     .help = "The priority of the data"}
#define SOURCE_MESSAGE \
    {"message", SETTING_BYTES, offsetof(struct traffic_source, message_bytes), "unlimited", "64", \
     "2GiB", .flags = SETTING_TAKES_UNLIMITED, .help = "The longest WRITE; a flow is a stream of them"}
#define SOURCE_FORECAST \
    {"forecast", SETTING_BOOL, offsetof(struct traffic_source, forecast), "yes", \
     .help = "Announce the transfers to switches that take forecasts"}
#define SOURCE_ACROSS_LEAVES \
    {"across_leaves", SETTING_BOOL, offsetof(struct traffic_source, across_leaves), "no", \
     .help = "Send only to hosts on other leaves"}
/* clang-format on */

/* No host sends within its own zone: itself, or with `across_leaves` its leaf. */
static inline uint32_t source_zone(const struct traffic_source *source, uint32_t host)
{
    return source->across_leaves ? source->hosts[host].leaf : host;
}

/* Refuses a source with too many transfers, or one whose waits alone add up to too many `ticks`. */
int source_check_size(const struct source_setup *setup, double transfer_count, double ticks,
                      struct error *error);
