/*
 * The phases of a training job's iteration, and who sends what in each.
 *
 * A collective's data is cut into equal pieces and striped over the QPs. Each rank has a channel
 * for each QP, which sends its pieces in order and depends only on the same channel of other ranks.
 */
#pragma once

#include "tools/lab/traffic/setup.h"

#define MAX_PHASES 1024

enum phase_kind {
    PHASE_COMPUTE,
    PHASE_ALL_REDUCE,
    PHASE_ALL_GATHER,
    PHASE_REDUCE_SCATTER,
    PHASE_ALL_TO_ALL,
    PHASE_PIPELINE,
    PHASE_PIPELINE_BACK,
};

struct phase {
    enum phase_kind kind;
    uint64_t amount; /* ticks of computing, or bytes */
    tick_t least;    /* the shortest time that the phase can take; set by its job */
};

/* How a job divides its collectives. */
struct job_shape {
    uint64_t ranks;
    uint64_t qps;
    uint64_t chunks;
};

/* What each channel of one rank does in one collective. */
struct channel_sends {
    uint64_t piece_bytes;
    uint32_t pieces;     /* how many the channel sends */
    uint32_t own_pieces; /* sent without waiting; each later piece waits for one to arrive */
    /* Piece N goes to the rank that is first_hop + N % peers further round the ring. */
    uint32_t first_hop;
    uint32_t peers;
};

/* Reads "compute 1ms, all_reduce 8MB". The caller frees `phases` either way. */
int phases_parse(const char *text, struct phase **phases, uint32_t *count, struct error *error);

struct channel_sends phase_sends(const struct phase *phase, const struct job_shape *shape,
                                 uint32_t rank);

/* The least time in which host links and leaves' uplinks can carry a collective's frames. */
int phase_bound(const struct phase *phase, const struct job_shape *shape,
                const uint32_t *rank_hosts, const struct traffic_spec *spec, double *ticks,
                struct error *error);
