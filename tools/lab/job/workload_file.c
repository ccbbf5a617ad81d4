/* Reads a workload file. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "tools/lab/job/workload.h"
#include "tools/lab/traffic/array.h"
#include "tools/lab/traffic/tokens.h"

#define MAX_LAYERS 100000
#define MAX_GROUP_RANKS 65536
#define MAX_TIME_NS 3600e9
#define LAYER_WORDS 12
#define LAYER_FORM "NAME -1, then TIME COLLECTIVE BYTES three times, then TIME"

/* A header's key may end in a colon. */
static bool is_key(const char *word, const char *key)
{
    size_t length = strlen(key);

    return !strncasecmp(word, key, length) && (!word[length] || !strcmp(word + length, ":"));
}

static int read_time(const struct tokens *tokens, size_t index, tick_t *ticks, struct error *error)
{
    double ns = 0;

    if (tokens_real(tokens, index, "the time", &ns, error))
        return -EINVAL;
    if (ns > MAX_TIME_NS)
        return tokens_refuse(tokens, error, "the time '%.60s' is over an hour: it is in ns",
                             tokens->words[index]);
    *ticks = (tick_t)llround(ns * TICKS_PER_NS);
    return 0;
}

/* With no ending, a weight gradient's is over the data group, and the others over the tensor's. */
static bool find_collective(const char *word, enum layer_pass pass, struct phase *phase)
{
    static const char *const names[] = {[PHASE_ALL_REDUCE] = "ALLREDUCE",
                                        [PHASE_ALL_GATHER] = "ALLGATHER",
                                        [PHASE_REDUCE_SCATTER] = "REDUCESCATTER",
                                        [PHASE_ALL_TO_ALL] = "ALLTOALL"};

    phase->overlaps = pass == PASS_WEIGHT_GRADIENT;
    for (phase->kind = 0; phase->kind < ARRAY_SIZE(names); phase->kind++) {
        const char *name = names[phase->kind];

        if (!name || strncasecmp(word, name, strlen(name)))
            continue;

        const char *ending = word + strlen(name);
        phase->group = !*ending ? phase->overlaps ? PARALLEL_DATA : PARALLEL_TENSOR
                       : !strcasecmp(ending, "_EP")    ? PARALLEL_EXPERT
                       : !strcasecmp(ending, "_DP_EP") ? PARALLEL_EXPERT_DATA
                                                       : PARALLEL_GROUPS;
        return phase->group != PARALLEL_GROUPS;
    }
    return false;
}

static int read_collective(const struct tokens *tokens, size_t index, enum layer_pass pass,
                           struct phase *phase, bool *has_warned, struct error *error)
{
    const char *word = tokens->words[index];
    const bool is_broadcast = !strcasecmp(word, "BROADCAST");

    if (tokens_check_size(tokens, tokens->words[index + 1], error) ||
        tokens_whole(tokens, index + 1, "the size", 0, TRAFFIC_MAX_BYTES, &phase->amount, error))
        return -EINVAL;
    if (is_broadcast && !*has_warned)
        tokens_warn(tokens, "a BROADCAST sends nothing, as in SimAI");
    *has_warned |= is_broadcast;
    if (is_broadcast || !strcasecmp(word, "NONE"))
        phase->amount = 0;
    else if (!find_collective(word, pass, phase))
        return tokens_refuse(
            tokens, error,
            "'%.60s' is not NONE, ALLREDUCE, ALLGATHER, REDUCESCATTER or ALLTOALL, "
            "which may end in _EP or _DP_EP",
            word);
    return 0;
}

static int read_layer(const struct tokens *tokens, struct workload_layer *layer, bool *has_warned,
                      struct error *error)
{
    if (tokens_expect(tokens, LAYER_WORDS, LAYER_FORM, error))
        return -EINVAL;
    *layer = (struct workload_layer){.name_hash = text_hash(0, tokens->words[0])};
    for (enum layer_pass pass = 0; pass < LAYER_PASSES; pass++)
        if (read_time(tokens, 2 + 3 * (size_t)pass, &layer->compute[pass], error) ||
            read_collective(tokens, 3 + 3 * (size_t)pass, pass, &layer->collectives[pass],
                            has_warned, error))
            return -EINVAL;
    return read_time(tokens, LAYER_WORDS - 1, &layer->update, error);
}

/* Reads a count at `*index`, and that many layers' numbers, and leaves `*index` at the last. */
static int mark_layers(struct workload *workload, const struct tokens *header, size_t *index,
                       bool are_checkpoints, struct error *error)
{
    uint64_t count = 0, number = 0;

    if (tokens_whole(header, *index, "the number of layers listed", 0, header->count - *index - 1,
                     &count, error))
        return -EINVAL;
    while (count--) {
        if (tokens_whole(header, ++*index, "the layer", 0, workload->layer_count - 1, &number,
                         error))
            return -EINVAL;
        workload->layers[number].is_checkpoint |= are_checkpoints;
        workload->layers[number].recomputes |= !are_checkpoints;
    }
    return 0;
}

/* `*index` is at a key, and is left at the last word of its value. */
static int read_key(struct workload *workload, const struct tokens *header, size_t *index,
                    struct error *error)
{
    uint64_t unused;
    const struct {
        const char *key;
        uint64_t *value, most;
    } keys[] = {
        {"model_parallel_NPU_group", &workload->parallelism.tensor, MAX_GROUP_RANKS},
        {"ep", &workload->parallelism.expert, MAX_GROUP_RANKS},
        {"pp", &workload->parallelism.pipeline, MAX_GROUP_RANKS},
        {"ga", &workload->microbatches, MAX_LAYERS},
        {"pp_comm", &workload->stage_bytes, TRAFFIC_MAX_BYTES},
        {"vpp", &unused, UINT32_MAX},
        {"all_gpus", &unused, UINT32_MAX},
    };
    const char *word = header->words[(*index)++];

    if (*index == header->count)
        return tokens_refuse(header, error, "'%.60s' has no value", word);
    if (is_key(word, "checkpoints") || is_key(word, "checkpoint_initiates"))
        return mark_layers(workload, header, index, is_key(word, "checkpoints"), error);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (is_key(word, keys[i].key))
            return tokens_whole(header, *index, keys[i].key, 0, keys[i].most, keys[i].value, error);
    tokens_warn(header, "'%.60s %.60s' is not known, and is ignored", word, header->words[*index]);
    return 0;
}

static int read_header(struct workload *workload, const struct tokens *header, struct error *error)
{
    bool has_checkpoint = false;

    for (size_t index = 1; index < header->count; index++)
        if (read_key(workload, header, &index, error))
            return -EINVAL;
    for (uint32_t i = 0; i < workload->layer_count; i++) {
        has_checkpoint |= workload->layers[i].is_checkpoint;
        if (workload->layers[i].recomputes && !has_checkpoint)
            return tokens_refuse(
                header, error, "layer %u is in checkpoint_initiates, with no checkpoint before it",
                i);
    }
    workload->parallelism.expert = max_u64(workload->parallelism.expert, 1);
    workload->parallelism.pipeline = max_u64(workload->parallelism.pipeline, 1);
    workload->microbatches = max_u64(workload->microbatches, 1);
    return 0;
}

static int read_layers(struct workload *workload, struct tokens *tokens, struct error *error)
{
    uint64_t count = 0;
    bool has_warned = false;
    int result = tokens_need(tokens, "the number of layers", error);

    if (result)
        return result;
    if (tokens_expect(tokens, 1, "the number of layers", error) ||
        tokens_whole(tokens, 0, "the number of layers", 1, MAX_LAYERS, &count, error))
        return -EINVAL;
    while (workload->layer_count < count && (result = tokens_next(tokens, error)) > 0) {
        if (!array_make_room(&workload->layers, workload->layer_count, sizeof(*workload->layers)))
            return error_no_memory(error);
        if (read_layer(tokens, &workload->layers[workload->layer_count++], &has_warned, error))
            return -EINVAL;
    }
    if (result >= 0 && workload->layer_count < count)
        return tokens_refuse(tokens, error,
                             "the file ends after %u of the %" PRIu64 " layers that it announces",
                             workload->layer_count, count);
    if (result >= 0 && (result = tokens_next(tokens, error)) > 0)
        tokens_warn_surplus(tokens, count, "layers");
    return result < 0 ? result : 0;
}

int workload_read(struct workload *workload, struct tokens *tokens, struct error *error)
{
    int result = tokens_need(tokens, "its header", error);

    if (result)
        return result;
    if (strcasecmp(tokens->words[0], "HYBRID_TRANSFORMER_FWD_IN_BCKWD") &&
        strcasecmp(tokens->words[0], "HYBRID_TRANSFORMER"))
        return tokens_refuse(tokens, error,
                             "a workload begins with HYBRID_TRANSFORMER_FWD_IN_BCKWD or "
                             "HYBRID_TRANSFORMER, and '%.60s' is not modelled",
                             tokens->words[0]);

    /* The header names layers, so it is read after them. */
    struct tokens header = *tokens;
    if (!(header.words = calloc(header.count, sizeof(char *))))
        return error_no_memory(error);
    memcpy(header.words, tokens->words, header.count * sizeof(char *));
    result = read_layers(workload, tokens, error);
    if (!result)
        result = read_header(workload, &header, error);
    free(header.words);
    return result;
}
