/*
 * The transfers that have been forecast to a switch, and the latest of those that are over. The
 * timeline owns its jobs, transfers, pairs and hosts. It is bounded, belongs to one thread, and is
 * handed the time. Applying a forecast costs O(log n).
 */
#pragma once

#include <sys/queue.h>

#include "lib/forecast/forecast.h"
#include "lib/forecast/trust.h"

#define TIMELINE_TRANSFERS 65536 /* past transfers are evicted for new ones */
#define TIMELINE_JOBS 256        /* likewise jobs with no open transfer */

/* Keys are the same on every switch. The fields after `users` are for the timeline's user. */
struct known_host {
    struct ip_address address;
    uint64_t key;
    TAILQ_ENTRY(known_host) link;
    uint32_t users;

    bool local;
    uint32_t mbps;      /* of its link */
    tick_t burst_until; /* scratch: the latest start in its next burst */
    uint32_t fans[2];   /* scratch: how many it sends to, and hears from */
};

struct host_pair {
    struct known_host *ends[2]; /* source, destination */
    uint64_t key;
    TAILQ_ENTRY(host_pair) link;
    uint32_t users;

    uint32_t counter; /* 1 + its place among the counters, or 0 */
    struct accounted_traffic accounted;
    tick_t gap;                /* the idle time that separates two bursts */
    uint64_t sampled_bytes;    /* its counter when turns were last decided */
    uint64_t unassigned_bytes; /* scratch */
    uint8_t priority;          /* of its last frame, by then */
    uint8_t first_path;        /* 1 + the uplink to ask for first; 0 before that has been guessed */
    bool awaited;              /* its traffic counts towards an open transfer */
};

enum transfer_state {
    TRANSFER_OPEN,
    TRANSFER_CLOSED,
    TRANSFER_WITHDRAWN, /* kept, so that an older revision that comes late does not bring it back */
};

struct timeline_transfer {
    struct job_record *job;
    uint64_t id;
    struct host_pair *pair; /* null once withdrawn */
    TAILQ_ENTRY(timeline_transfer) in_job;
    TAILQ_ENTRY(timeline_transfer) in_past;
    struct prediction prediction;
    uint32_t revision;
    uint32_t qp;
    uint32_t fans[2]; /* how many leave its source with it, and reach its destination; or 0 */
    uint8_t priority;
    uint8_t confidence;
    bool is_under_way; /* to another leaf, when turns were last decided */
    bool has_begun;    /* likewise */
    uint8_t state;     /* enum transfer_state */
};

TAILQ_HEAD(transfer_list, timeline_transfer);

struct job_record {
    char name[FORECAST_JOB_BYTES];
    uint64_t key;
    struct transfer_list open, past;
    uint32_t open_count, past_count, most_open;
    tick_t heard_at;
    uint64_t announced, revised, withdrawn;
    struct trust_stats record;
    bool yields;   /* its hosts here wait for other jobs */
    tick_t waited; /* for so long, since they last had nothing under way */
    tick_t waited_in_all;
    uint64_t used_mbps; /* of the uplinks, when turns were last decided */
};

struct timeline {
    struct job_record *jobs[TIMELINE_JOBS]; /* by name */
    uint32_t job_count;
    uint32_t open_count, past_count;
    uint32_t host_count;
    struct transfer_list past; /* the oldest first */
    TAILQ_HEAD(, known_host) hosts;
    TAILQ_HEAD(, host_pair) pairs;
    void *transfer_tree, *pair_tree, *host_tree;
    uint64_t counters_used[MAX_PAIR_COUNTERS / 64];
};

/* The timeline points into itself, so it may not be moved afterwards. */
void timeline_init(struct timeline *timeline);
void timeline_release(struct timeline *timeline);

/*
 * A transfer that gives no duration is taken to go at `usual_bps`. An outdated revision is ignored.
 * Fails with -ENOSPC or -ENOMEM.
 */
int timeline_apply(struct timeline *timeline, const struct forecast *forecast, tick_t now,
                   uint64_t usual_bps, struct error *error);

/* Fails with -ENOSPC unless there is room for all of these. */
int timeline_check_room(const struct timeline *timeline, const struct forecast *forecasts,
                        size_t count, struct error *error);

/* Closes an open transfer. This may free any transfer that is not open, this one included. */
void timeline_close(struct timeline *timeline, struct timeline_transfer *transfer);

/* Removes the jobs that have no open transfer and were last heard before `before`. */
void timeline_expire(struct timeline *timeline, tick_t before);

/* Gives a pair a counter, which it keeps for life. False if none is free. */
bool timeline_assign_counter(struct timeline *timeline, struct host_pair *pair);

uint64_t address_key(const struct ip_address *address);
