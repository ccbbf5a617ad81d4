#include "tools/lab/traffic/phases.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "lib/config/setting.h"
#include "lib/text.h"
#include "tools/lab/traffic/array.h"

static const char *const kind_names[] = {
    "compute",    "all_reduce", "all_gather",    "reduce_scatter",
    "all_to_all", "pipeline",   "pipeline_back", NULL,
};

/* Skips the separators inside a name, so that AllReduce and all-reduce both match. */
static const char *skip_separators(const char *text)
{
    return text + strspn(text, "-_ \t");
}

static bool is_named(const char *text, const char *end, const char *name)
{
    for (; *name; name = skip_separators(name + 1), text = skip_separators(text + 1)) {
        if (text >= end || tolower((unsigned char)*text) != *name)
            return false;
    }
    return text >= end;
}

static int parse_phase(char *text, struct phase *phase, struct error *error)
{
    static const struct setting time = {"", SETTING_TIME, .min = "0s", .max = "3600s"};
    static const struct setting size = {"", SETTING_BYTES, .min = "1", .max = "1TiB"};
    char *amount = text + strcspn(text, "0123456789.+");

    if (amount > text && amount[-1] == '-')
        amount--;
    for (unsigned kind = 0; kind_names[kind]; kind++) {
        if (!is_named(text, amount, kind_names[kind]))
            continue;
        phase->kind = kind;
        if (!*amount)
            return error_set(error, EINVAL, "%s needs a %s after it", kind_names[kind],
                             kind == PHASE_COMPUTE ? "time" : "size");
        return setting_parse(kind == PHASE_COMPUTE ? &time : &size, amount, &phase->amount, error);
    }
    error_set(error, EINVAL, "'%.60s' does not begin with a phase", text);
    for (unsigned kind = 0; kind_names[kind]; kind++)
        APPEND(error, "%s %s", kind ? "," : ":", kind_names[kind]);
    return -EINVAL;
}

static int append_phase(char *text, struct phase **phases, uint32_t *count, struct error *error)
{
    if (!*text)
        return 0;
    if (*count == MAX_PHASES)
        return error_set(error, EINVAL, "there are more than %d phases", MAX_PHASES);
    if (!array_make_room(phases, *count, sizeof(**phases)))
        return error_no_memory(error);
    return parse_phase(text, &(*phases)[(*count)++], error);
}

int phases_parse(const char *text, struct phase **phases, uint32_t *count, struct error *error)
{
    char *copy = strdup(text);
    int result = copy ? 0 : error_no_memory(error);

    for (char *rest = copy; rest && !result;)
        result = append_phase(text_trim(strsep(&rest, ",")), phases, count, error);
    free(copy);
    return result;
}

/*
 * A ring: each step sends one rank's share to the next rank. Later steps forward what has arrived.
 */
static struct channel_sends ring_sends(uint64_t bytes, const struct job_shape *shape,
                                       uint64_t steps)
{
    return (struct channel_sends){
        .piece_bytes = div_round_up(bytes, shape->ranks * shape->qps * shape->chunks),
        .pieces = (uint32_t)(steps * shape->chunks),
        .own_pieces = (uint32_t)shape->chunks,
        .first_hop = 1,
        .peers = 1,
    };
}

/* `stage` counts from the rank that has the data. */
static struct channel_sends chain_sends(uint64_t bytes, const struct job_shape *shape,
                                        uint64_t stage, uint64_t hop)
{
    return (struct channel_sends){
        .piece_bytes = div_round_up(bytes, shape->qps * shape->chunks),
        .pieces = stage + 1 < shape->ranks ? (uint32_t)shape->chunks : 0,
        .own_pieces = stage ? 0 : (uint32_t)shape->chunks,
        .first_hop = (uint32_t)hop,
        .peers = 1,
    };
}

struct channel_sends phase_sends(const struct phase *phase, const struct job_shape *shape,
                                 uint32_t rank)
{
    uint32_t others = (uint32_t)shape->ranks - 1;

    switch (phase->kind) {
    case PHASE_ALL_REDUCE:
        return ring_sends(phase->amount, shape, 2 * others);
    case PHASE_ALL_GATHER:
    case PHASE_REDUCE_SCATTER:
        return ring_sends(phase->amount, shape, others);
    case PHASE_ALL_TO_ALL:
        return (struct channel_sends){
            .piece_bytes = div_round_up(phase->amount, shape->ranks * shape->qps),
            .pieces = others,
            .own_pieces = others,
            .first_hop = 1,
            .peers = others,
        };
    case PHASE_PIPELINE:
        return chain_sends(phase->amount, shape, rank, 1);
    case PHASE_PIPELINE_BACK:
        return chain_sends(phase->amount, shape, others - rank, others);
    default:
        return (struct channel_sends){.peers = 1};
    }
}

/* The bytes that cross a host's link, or all of a leaf's uplinks. */
struct crossing {
    double up;
    double down;
};

static void add_transfers(struct crossing *from, struct crossing *to, double count,
                          struct traffic_wire_bytes wire)
{
    from->up += count * (double)wire.data;
    to->down += count * (double)wire.data;
    to->up += count * (double)wire.acks;
    from->down += count * (double)wire.acks;
}

static double crossing_ticks(struct crossing crossing, uint64_t speed_bps)
{
    return speed_bps ? fmax(crossing.up, crossing.down) * 8 * TICKS_PER_S / (double)speed_bps : 0;
}

int phase_bound(const struct phase *phase, const struct job_shape *shape,
                const uint32_t *rank_hosts, const struct traffic_spec *spec, double *ticks,
                struct error *error)
{
    struct crossing *ranks = calloc(shape->ranks + spec->leaf_count, sizeof(*ranks));

    if (!ranks)
        return error_no_memory(error);

    struct crossing *leaves = ranks + shape->ranks;
    for (uint32_t rank = 0; rank < shape->ranks; rank++) {
        struct channel_sends sends = phase_sends(phase, shape, rank);
        struct traffic_wire_bytes wire = {.data = sends.piece_bytes};
        double count = (double)shape->qps * sends.pieces / sends.peers;
        uint32_t leaf = spec->hosts[rank_hosts[rank]].leaf;

        if (spec->wire_bytes)
            wire = spec->wire_bytes(spec->context, sends.piece_bytes);
        for (uint32_t i = 0; i < sends.peers; i++) {
            uint64_t peer = (rank + sends.first_hop + i) % shape->ranks;
            uint32_t peer_leaf = spec->hosts[rank_hosts[peer]].leaf;

            add_transfers(&ranks[rank], &ranks[peer], count, wire);
            if (peer_leaf != leaf)
                add_transfers(&leaves[leaf], &leaves[peer_leaf], count, wire);
        }
    }
    *ticks = 0;
    for (uint32_t rank = 0; rank < shape->ranks; rank++)
        *ticks = fmax(*ticks, crossing_ticks(ranks[rank], spec->hosts[rank_hosts[rank]].speed_bps));
    for (uint32_t leaf = 0; leaf < spec->leaf_count; leaf++)
        *ticks = fmax(*ticks, crossing_ticks(leaves[leaf], spec->uplink_bps[leaf]));
    free(ranks);
    return 0;
}
