/*
 * Who sends what in each collective.
 *
 * The data is striped over channels and QPs, and cut into pieces. A *lane* sends one stripe's
 * pieces from one rank, in order. It depends only on lanes of the same channel and QP.
 */
#pragma once

#include "tools/lab/job/communicators.h"

#define TREE_LANES 8 /* of a rank in a stripe: for each of two trees, one up and three down */
#define MAX_LANE_INPUTS 3

/* How a job divides its collectives. */
struct job_shape {
    uint64_t qps;
    uint64_t chunks;   /* or SETTING_AUTO */
    uint64_t channels; /* likewise */
    double skew;
    uint64_t skew_seed;
    bool slices_rings; /* with automatic chunks, a ring's step has two, as in NCCL */
};

struct lane_id {
    uint32_t rank, channel;
    uint32_t edge; /* below TREE_LANES in a tree, and otherwise 0 */
};

/* What a lane does in one collective, on each QP. */
struct lane_plan {
    uint64_t piece_bytes; /* with a skew, the mean */
    uint32_t pieces;
    uint32_t own_pieces; /* sent without waiting; each later one waits for one from every input */
    uint32_t nic;        /* the rank by whose NIC they leave */
    uint32_t peer;       /* the rank that gets them, unless they go to several in turn */
    uint32_t peers;
    uint32_t input_count;
    struct lane_id inputs[MAX_LANE_INPUTS];
};

struct collective {
    const struct phase *phase;
    const struct communicators *communicators;
    const struct job_shape *shape;
    double popularity_sum; /* from popularity_sum_of */
};

struct piece {
    uint32_t peer; /* a rank */
    uint64_t bytes;
};

double popularity_sum_of(const struct communicators *communicators, const struct job_shape *shape);

/* The channels of a communicator's rings and trees. Other collectives use only the first. */
uint32_t channels_of(const struct communicators *communicators, const struct job_shape *shape,
                     uint32_t communicator);

/* A lane that takes no part has no pieces. */
struct lane_plan collective_lane(const struct collective *collective, struct lane_id lane);

struct piece collective_piece(const struct collective *collective, const struct lane_plan *plan,
                              uint32_t number);
