/*
 * What the hosts of a lab run send, and when: flow files, generated patterns and training jobs.
 *
 * The engine asks for traffic_next_time, calls traffic_pop then until it returns false, and reports
 * each transfer first as delivered and then as completed. Either report may bring the next time
 * forward, as far as `now`. `now` never goes back. The same spec and calls give the same transfers.
 * One thread owns the object, and only traffic_create can fail.
 *
 * Times are on the engine's clock, which starts at 0. Add traffic_time_base to report them.
 */
#pragma once

#include "lib/config/ini.h"
#include "lib/tick.h"
#include "tools/lab/report/results.h"

#define TRAFFIC_MAX_BYTES (UINT64_C(1) << 40) /* of a transfer: it may need several messages */
#define TRAFFIC_FRESH_QP UINT32_MAX

struct traffic;

struct traffic_host {
    uint32_t node; /* its id in the topology, by which files and settings name it */
    uint32_t leaf; /* an index into `uplink_bps` */
    uint64_t speed_bps;
    uint32_t server; /* from 1 to the number of hosts; 0 for a host that is alone in its server */
    uint64_t server_bps; /* to the server's other hosts */
};

static inline bool hosts_share_server(const struct traffic_host *hosts, uint32_t a, uint32_t b)
{
    return hosts[a].server && hosts[a].server == hosts[b].server;
}

/* What a transfer puts on a link when nothing is lost, with headers, preambles and gaps. */
struct traffic_wire_bytes {
    uint64_t data;
    uint64_t acks; /* in the other direction */
};

/* Nothing that this points to is needed once traffic_create has returned. */
struct traffic_spec {
    /* May be null. A path in it is relative to the file that sets it, or from --set to ".". */
    const struct ini *ini;
    const char *flows_path; /* --flows; may be null */
    uint64_t seed;

    const struct traffic_host *hosts;
    uint32_t host_count;
    uint32_t node_count; /* hosts and switches: ids are below this */
    /* For each leaf, the speeds of all its links to other switches added up; 0 in a star. */
    const uint64_t *uplink_bps;
    uint32_t leaf_count;

    /* For the bound of jobs. Null counts the payload alone. */
    struct traffic_wire_bytes (*wire_bytes)(const void *context, uint64_t payload_bytes,
                                            uint64_t message_bytes);
    const void *context;
    struct notifier warnings;
};

struct transfer {
    uint64_t id; /* counts from 0 in the order of traffic_pop */
    tick_t start;
    uint64_t bytes;
    uint32_t message_bytes; /* of its longest WRITE; 0 for no limit */
    uint32_t source;        /* indexes into `hosts`, not node ids */
    uint32_t destination;
    uint32_t group; /* for traffic_group */
    /*
     * TRAFFIC_FRESH_QP: open a QP, and close it on completion. Otherwise a number below
     * traffic_connection_count: open its QP on first use and keep it. Transfers that share a number
     * share their hosts and priority, and queue behind each other.
     */
    uint32_t connection;
    uint64_t cookie; /* private */
    uint16_t port;   /* from a flow file in HPCC's dialect, else 100 as in ns-3; only a label */
    uint8_t priority;
};

/* A forecast of transfers from one host to another, as their sender would announce it. */
struct traffic_forecast {
    const char *job;
    uint64_t id;
    uint32_t revision;
    uint32_t source, destination; /* indexes into `hosts` */
    uint64_t bytes;               /* 0 withdraws it */
    int64_t start;                /* from now */
    tick_t duration;
    uint8_t priority;
    uint8_t confidence;
};

struct traffic_forecast_sink {
    void (*receive)(void *context, const struct traffic_forecast *announcement);
    void *context;
};

struct traffic_iteration {
    tick_t start; /* of the first rank to begin it */
    tick_t end;   /* of the last rank to finish it */
    /* While any collective is between its first transfer's start and its last one's completion. */
    tick_t communication;
};

/* One [traffic] or [job] section, or --flows. */
struct traffic_group {
    const char *name; /* the section's NAME; "flows" for --flows */
    const char *kind; /* "file", "flow", "poisson", "incast", "permutation" or "job" */
    bool is_job;
    /* The rest is for jobs. */
    const uint32_t *rank_hosts; /* indexes into `hosts` */
    uint32_t rank_count;
    const struct traffic_iteration *iterations; /* the iterations that have ended */
    uint32_t iteration_count;
    tick_t communication;                  /* the mean of those */
    const struct parallel_bytes *parallel; /* for each parallel group that sends */
    uint32_t parallel_count;
    tick_t bound; /* the least `communication` that the links allow, with no other traffic */
};

/* Whether a section of this name is read here: [traffic], [traffic NAME], [job] or [job NAME]. */
bool traffic_owns_section(const char *name);

/* Reads and checks every section and file. -EINVAL if one is bad, or if there is none. */
int traffic_create(const struct traffic_spec *spec, struct traffic **traffic, struct error *error);
void traffic_free(struct traffic *traffic);

/* When the next known transfer starts, or TICK_NEVER. */
tick_t traffic_next_time(const struct traffic *traffic);

/* Takes the earliest transfer that starts by `now`, if there is one. */
bool traffic_pop(struct traffic *traffic, tick_t now, struct transfer *transfer);

/* The last byte reached the destination. `transfer` is a copy of what traffic_pop gave. */
void traffic_delivered(struct traffic *traffic, const struct transfer *transfer, tick_t now);

/* The last ACK reached the source. */
void traffic_completed(struct traffic *traffic, const struct transfer *transfer, tick_t now);

/* When the next forecast is due. traffic_pop and traffic_completed may bring it forward. */
tick_t traffic_next_forecast_time(const struct traffic *traffic);

/* Passes every forecast due by `now` to `sink`. This has no effect on the transfers. */
void traffic_announce(struct traffic *traffic, tick_t now,
                      const struct traffic_forecast_sink *sink);

/* Every transfer has been taken and completed. It stays false if one never completes. */
bool traffic_finished(const struct traffic *traffic);

/* From 0 to 1, by completed bytes. */
double traffic_progress(const struct traffic *traffic);

/* How many transfers there are in all, known from the start. */
uint64_t traffic_transfer_count(const struct traffic *traffic);
uint32_t traffic_connection_count(const struct traffic *traffic);

/* The time in the flow files at which the engine's clock reads 0; 0 without such a file. */
tick_t traffic_time_base(const struct traffic *traffic);

uint32_t traffic_group_count(const struct traffic *traffic);
const struct traffic_group *traffic_group(const struct traffic *traffic, uint32_t index);

/* Means over the jobs of `communication` and `bound`. False if no job has ended an iteration. */
bool traffic_job_means(const struct traffic *traffic, tick_t *communication, tick_t *bound);
