/* A training job's state, for the files of this folder. */
#pragma once

#include "tools/lab/job/collectives.h"
#include "tools/lab/traffic/min_time.h"
#include "tools/lab/traffic/placement.h"

/* It runs one collective at a time, in the order in which its members enter them. */
struct communicator {
    struct job_group *group;
    uint32_t number;
    uint32_t present; /* members that have entered the next collective */
    uint32_t begun;
    uint64_t phase;       /* of the last that began, counted over all iterations */
    uint64_t pieces_left; /* to complete; 0 while none runs */
    tick_t start;         /* of its first transfer */
    bool has_sent;
    bool is_unannounced;
    struct communicator *next_unannounced;
};

/* One rank's part in a group. */
struct job_member {
    uint32_t entered; /* collectives */
    tick_t ready;     /* when it entered the one that runs */
};

struct collective_entry {
    uint64_t phase;
    tick_t at;
};

/* One parallel group. It has no lanes if no phase makes it send. */
struct job_group {
    struct communicators layout;
    double popularity_sum;
    uint32_t channels, edges; /* the most that any collective has */
    uint32_t first_lane, lane_count;
    uint32_t first_connection;
    uint32_t peer_slots;  /* connections of a rank, channel and QP */
    bool slots_by_hop;    /* it has an all-to-all, and so a slot for every other member */
    uint32_t *slot_peers; /* otherwise, by rank and channel: each slot's peer plus one, or 0 */
    uint32_t depth;       /* the most collectives that a rank has entered and not left */
    struct collective_entry *entries; /* `depth` for each rank */
    struct job_member *members;       /* by rank */
    struct communicator *communicators;
    struct parallel_bytes *bytes; /* among the job's `group_bytes` */
};

struct job_rank {
    tick_t ready; /* when it has finished all before `phase`; perhaps in the future */
    uint32_t iteration, phase;
    uint32_t overlapping; /* collectives that it has entered without waiting, and not left */
    uint32_t arrived[2];  /* sends to it that it has not received: forward, and back */
    bool is_in_collective;
};

/* Pieces of the collective that runs. */
struct job_lane {
    uint32_t sent, delivered;
};

struct training_job {
    struct traffic_source source;

    /* Each setting is explained in setup.c. */
    struct rank_placement placement;
    struct parallelism parallelism;
    struct job_shape shape;
    uint64_t iteration_goal;
    double scale, jitter, slowdown;
    uint64_t slow_rank;
    bool barrier;

    struct host_list hosts; /* by rank */
    struct phases phases;
    struct job_group groups[PARALLEL_GROUPS];
    struct parallel_bytes group_bytes[PARALLEL_GROUPS];

    struct job_rank *ranks;
    struct job_lane *lanes;
    struct min_time next_times; /* when each lane sends next */
    struct traffic_iteration *iterations;
    uint32_t *ranks_done; /* by iteration */
    uint32_t sending;     /* collectives that have sent and not ended */
    tick_t sending_since, communication_sum;
    struct communicator *unannounced;
};

static inline struct collective collective_of(const struct training_job *job,
                                              const struct phase *phase)
{
    const struct job_group *group = &job->groups[phase->group];

    return (struct collective){phase, &group->layout, &job->shape, group->popularity_sum};
}

static inline bool phase_sends(const struct training_job *job, const struct phase *phase)
{
    return phase_is_collective(phase) && job->groups[phase->group].lane_count;
}

static inline bool ranks_share_server(const struct training_job *job, uint32_t a, uint32_t b)
{
    return hosts_share_server(job->source.hosts, job->hosts.hosts[a], job->hosts.hosts[b]);
}

/* The nth of a rank's group->channels x group->edges lanes on one QP. */
static inline struct lane_id nth_lane(const struct job_group *group, uint32_t rank, uint32_t n)
{
    return (struct lane_id){rank, n / group->edges, n % group->edges};
}

/* bound.c: counts the transfers and their bytes, and sets the bound and each phase's `least`. */
int job_measure(struct training_job *job, const struct source_setup *setup, struct error *error);

/* job.c */
void job_start(struct training_job *job);
tick_t job_next_time(const struct traffic_source *source);
void job_pop(struct traffic_source *source, struct transfer *transfer);
void job_delivered(struct traffic_source *source, const struct transfer *transfer, tick_t now);
void job_completed(struct traffic_source *source, const struct transfer *transfer, tick_t now);

/* announce.c */
void job_plan_forecast(struct training_job *job, struct communicator *communicator);
tick_t job_next_forecast_time(const struct traffic_source *source);
void job_announce(struct traffic_source *source, tick_t now,
                  const struct traffic_forecast_sink *sink);
