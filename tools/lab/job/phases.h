/* The phases that each rank of a training job goes through in an iteration. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"
#include "lib/tick.h"

#define MAX_PHASES 1000000

enum phase_kind {
    PHASE_COMPUTE,
    PHASE_ALL_REDUCE, /* the collectives, from here */
    PHASE_ALL_GATHER,
    PHASE_REDUCE_SCATTER,
    PHASE_TREE_ALL_REDUCE,
    PHASE_ALL_TO_ALL,
    PHASE_PIPELINE,
    PHASE_PIPELINE_BACK,
    PHASE_SEND,
    PHASE_SEND_BACK, /* to here */
    PHASE_RECEIVE,
    PHASE_RECEIVE_BACK,
    PHASE_WAIT,
};

/* The ways to divide a job's ranks into communicators. */
enum parallel_group {
    PARALLEL_ALL,
    PARALLEL_TENSOR,
    PARALLEL_PIPELINE,
    PARALLEL_DATA,
    PARALLEL_EXPERT,
    PARALLEL_EXPERT_DATA,
    /* A send is a collective of one rank, whose peer is in the next stage or the previous. */
    PARALLEL_SEND,
    PARALLEL_SEND_BACK,
    PARALLEL_GROUPS,
};

extern const char *const parallel_group_names[PARALLEL_GROUPS];

struct phase {
    enum phase_kind kind;
    enum parallel_group group;
    bool overlaps;   /* its ranks go on at once, as far as the next `wait` */
    uint64_t amount; /* ticks of computing, or bytes */
    tick_t least;    /* the shortest time that the phase can take; set by its job */
};

/* Starts zeroed. The owner frees `each`. */
struct phases {
    struct phase *each;
    uint32_t count;
};

static inline bool phase_is_collective(const struct phase *phase)
{
    return phase->kind >= PHASE_ALL_REDUCE && phase->kind <= PHASE_SEND_BACK;
}

/* Gives a send its group, and has it overlap. */
int phases_add(struct phases *phases, struct phase phase, struct error *error);

/* Adds "compute 1ms, 4 x (all_reduce 8MB data overlap, compute 1ms)". */
int phases_parse(struct phases *phases, const char *text, struct error *error);

/* Refuses sends and receives that would leave one of so many stages waiting for ever. */
int phases_check_stages(const struct phases *phases, uint32_t stages, struct error *error);
