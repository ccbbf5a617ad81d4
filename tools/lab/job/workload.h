/*
 * The workload files that AICB writes and SimAI reads. After a header and a count, each row is a
 * layer, with the time and the collective of its forward pass, input gradient and weight gradient.
 */
#pragma once

#include "tools/lab/job/communicators.h"

enum layer_pass {
    PASS_FORWARD,
    PASS_INPUT_GRADIENT,
    PASS_WEIGHT_GRADIENT,
    LAYER_PASSES,
};

struct workload_layer {
    uint64_t name_hash;
    tick_t compute[LAYER_PASSES];
    struct phase collectives[LAYER_PASSES]; /* with no `amount` if there is none */
    tick_t update;                          /* follows each collective */
    bool is_checkpoint, recomputes;
};

/* Starts zeroed. The owner frees `layers`. */
struct workload {
    struct parallelism parallelism; /* a `tensor` of 0 is every rank */
    uint64_t microbatches, stage_bytes;
    struct workload_layer *layers;
    uint32_t layer_count;
};

struct tokens;
int workload_read(struct workload *workload, struct tokens *tokens, struct error *error);

/* Adds the phases of one training step. */
int workload_phases(const struct workload *workload, bool has_stages, struct phases *phases,
                    struct error *error);
