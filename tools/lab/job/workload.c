/*
 * Turns a workload's layers into phases, in SimAI's order: every layer forward, and then each
 * layer's two gradients from the last to the first.
 */
#include "tools/lab/job/workload.h"

#include <stdlib.h>

/*
 * The layers of a pipeline stage's microbatches, which follow each other in the file and share
 * these evenly. The layers before and after them are done once a step.
 */
struct microbatches {
    uint32_t first, layers;
    uint32_t count; /* 0 with no pipeline */
};

struct step_builder {
    const struct workload *workload;
    struct microbatches microbatches;
    struct phases *phases;
    struct error *error;
    int result;
};

static bool is_repeated(const struct workload *workload, const uint64_t *sorted, uint32_t layer)
{
    const uint64_t hash = workload->layers[layer].name_hash;
    const uint64_t *first =
        bsearch(&hash, sorted, workload->layer_count, sizeof(hash), compare_words);
    const uint64_t *last = first;

    while (first > sorted && first[-1] == hash)
        first--;
    while (last + 1 < sorted + workload->layer_count && last[1] == hash)
        last++;
    return (uint64_t)(last - first) + 1 >= workload->microbatches;
}

/* They reach from the first layer whose name is in every microbatch to the last. */
static int find_microbatches(const struct workload *workload, struct microbatches *found,
                             struct error *error)
{
    uint64_t *sorted = calloc(workload->layer_count, sizeof(*sorted));
    uint32_t first = 0, end = workload->layer_count;

    if (!sorted)
        return error_no_memory(error);
    for (uint32_t i = 0; i < end; i++)
        sorted[i] = workload->layers[i].name_hash;
    qsort(sorted, end, sizeof(*sorted), compare_words);
    while (first < end && !is_repeated(workload, sorted, first))
        first++;
    while (first < end && !is_repeated(workload, sorted, end - 1))
        end--;
    free(sorted);
    *found = first < end ? (struct microbatches){first, .layers = end - first}
                         : (struct microbatches){.layers = workload->layer_count};
    found->count = (uint32_t)min_u64(workload->microbatches, found->layers);
    return 0;
}

/* From 1; 0 for a layer that is in none. */
static uint64_t microbatch_of(const struct microbatches *all, uint32_t layer)
{
    uint64_t offset = layer - all->first;

    return all->count && offset < all->layers ? 1 + offset * all->count / all->layers : 0;
}

static void add(struct step_builder *builder, struct phase phase)
{
    if (!builder->result && (phase.amount || phase.kind >= PHASE_RECEIVE))
        builder->result = phases_add(builder->phases, phase, builder->error);
}

static void add_pass(struct step_builder *builder, uint32_t number, enum layer_pass pass)
{
    const struct workload_layer *layer = &builder->workload->layers[number];

    add(builder, (struct phase){PHASE_COMPUTE, .amount = layer->compute[pass]});
    if (!layer->collectives[pass].amount)
        return;
    add(builder, layer->collectives[pass]);
    add(builder, (struct phase){PHASE_COMPUTE, .amount = layer->update});
}

/* A receive or a send, if `layer` is in a microbatch and its `neighbor` is not in the same. */
static void add_at_edge(struct step_builder *builder, uint32_t layer, uint32_t neighbor,
                        enum phase_kind kind)
{
    uint64_t microbatch = microbatch_of(&builder->microbatches, layer);

    if (microbatch && microbatch != microbatch_of(&builder->microbatches, neighbor))
        add(builder,
            (struct phase){kind, .amount = kind >= PHASE_RECEIVE
                                               ? 0
                                               : max_u64(builder->workload->stage_bytes, 1)});
}

static void add_backward(struct step_builder *builder, uint32_t layer)
{
    const struct workload_layer *layers = builder->workload->layers;
    uint32_t again = layer;

    add_at_edge(builder, layer, layer + 1, PHASE_RECEIVE_BACK);
    while (layers[layer].recomputes && !layers[again].is_checkpoint)
        again--;
    for (; again < layer && !builder->result; again++)
        add_pass(builder, again, PASS_FORWARD);
    add_pass(builder, layer, PASS_INPUT_GRADIENT);
    add_pass(builder, layer, PASS_WEIGHT_GRADIENT);
    add_at_edge(builder, layer, layer - 1, PHASE_SEND_BACK);
}

int workload_phases(const struct workload *workload, bool has_stages, struct phases *phases,
                    struct error *error)
{
    struct step_builder builder = {workload, .phases = phases, .error = error};

    if (has_stages)
        builder.result = find_microbatches(workload, &builder.microbatches, error);
    for (uint32_t layer = 0; layer < workload->layer_count; layer++) {
        add_at_edge(&builder, layer, layer - 1, PHASE_RECEIVE);
        add_pass(&builder, layer, PASS_FORWARD);
        add_at_edge(&builder, layer, layer + 1, PHASE_SEND);
    }
    for (uint32_t layer = workload->layer_count; layer-- && !builder.result;)
        add_backward(&builder, layer);
    return builder.result;
}
