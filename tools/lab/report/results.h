/*
 * What one run measured. The engine fills this and owns all that it points to; the report only
 * reads it. Zero, null and empty are valid everywhere, and any text may be the user's own.
 * Times count from the run's start. Nothing here may depend on the wall clock or the output folder.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/tick.h"

enum outcome {
    OUTCOME_FINISHED,    /* every flow ended */
    OUTCOME_TIME_LIMIT,  /* the scenario's time ran out, with flows still moving */
    OUTCOME_STOPPED,     /* some flows can never end */
    OUTCOME_DEADLOCK,    /* a cycle of pauses */
    OUTCOME_INTERRUPTED, /* by a signal */
};

struct flow_result {
    uint32_t source, destination; /* node numbers, as in ns-3's files */
    uint16_t source_port, destination_port;
    uint32_t group; /* index into results.groups */
    uint64_t bytes;
    uint64_t delivered_bytes; /* read only if the flow is unfinished */
    tick_t start;
    tick_t duration; /* from its start to its last ACK; TICK_NEVER if unfinished */
    tick_t ideal;
};

/* One stretch of time on one link. */
struct link_bin {
    float queue_bytes; /* the mean */
    float peak_bytes;
    float paused; /* the share of the time, 0 to 1 */
    float use;    /* likewise */
};

/* One direction of a cable. Queue, marks and drops are its sender's; pauses are those it obeyed. */
struct link_result {
    const char *name; /* "leaf0>spine1" */
    uint64_t speed_bps;
    uint64_t bytes; /* on the wire, with preamble and gap */
    double use;     /* 0 to 1, over the whole run */
    double mean_queue_bytes;
    uint64_t peak_queue_bytes;
    uint64_t pauses;
    tick_t paused;
    uint64_t marks;
    uint64_t drops;
    const struct link_bin *bins; /* results.bin_count of them, or null; see link_sampler.h */
};

struct iteration_result {
    tick_t start;
    tick_t duration;      /* compute included */
    tick_t communication; /* the part spent on the network */
    tick_t bound;         /* the least communication time that link capacity allows */
};

/* What one parallel group of a job has delivered, over all its communicators and iterations. */
struct parallel_bytes {
    const char *name;
    uint32_t ranks;        /* of a communicator; for sends, the stages */
    uint64_t bytes;        /* of payload */
    uint64_t fabric_bytes; /* the part that left its server */
};

struct job_result {
    const char *name;
    const struct iteration_result *iterations; /* those that ended */
    size_t iteration_count;
    const struct parallel_bytes *groups;
    size_t group_count;
};

struct named_count {
    const char *name;
    uint64_t count;
};

struct result_totals {
    uint64_t data_frames; /* sent by hosts, retransmissions included */
    uint64_t reordered;   /* as the hosts saw it */
    uint64_t naks;
    uint64_t timeouts;
    uint64_t retransmitted;
    uint64_t pauses;
    tick_t paused; /* summed over links */
    uint64_t marks;
    uint64_t cnps;
};

struct results {
    const char *title; /* the scenario's name, or the flow file's */
    uint64_t seed;
    const char *const *arguments; /* of `run`, without --out and its folder: enough to repeat it */
    size_t argument_count;
    const char *configuration; /* the INI text in force */

    enum outcome outcome;
    const char *diagnosis; /* why it did not finish; may have several lines */
    tick_t end;            /* the time that links and bins cover */
    tick_t epoch;          /* added to the starts in fct.txt alone: ns-3's files begin at 2 s */

    size_t host_count, switch_count;
    const char *const *groups; /* the name of each source of traffic */
    size_t group_count;
    const struct flow_result *flows; /* in any order; leave out those that never were due */
    size_t flow_count;

    struct result_totals totals;
    const struct named_count *drops; /* by reason; their sum is the run's drops */
    size_t drop_count;
    const struct named_count *extras; /* further totals, such as path moves, by their JSON key */
    size_t extra_count;

    const struct link_result *links;
    size_t link_count;
    tick_t bin_width; /* bin i starts at i x bin_width; the last one stops at `end` */
    size_t bin_count;

    const struct job_result *jobs;
    size_t job_count;
};
