#include "tools/lab/job/collectives.h"

#include <math.h>

#include "lib/config/setting.h"
#include "lib/random.h"

#define LEAST_SLICE_BYTES 4096
#define TREE_PIECE_BYTES 65536
#define MOST_TREE_PIECES 4096
#define NO_NODE UINT32_MAX

/* A rank's lanes in one tree. */
enum tree_edge {
    EDGE_UP,
    EDGE_NEXT_GPU,
    EDGE_LOWER_SERVER,
    EDGE_HIGHER_SERVER,
    TREE_EDGES,
};

uint32_t channels_of(const struct communicators *communicators, const struct job_shape *shape,
                     uint32_t communicator)
{
    const struct communicator_servers *servers = &communicators->servers[communicator];

    if (shape->channels != SETTING_AUTO)
        return (uint32_t)shape->channels;
    return servers->count > 1 ? servers->most_gpus : 1;
}

static uint32_t chunks_or(const struct job_shape *shape, uint64_t automatic)
{
    return (uint32_t)(shape->chunks == SETTING_AUTO ? automatic : shape->chunks);
}

/* A channel goes through each server's GPUs from its own one on, and uses that GPU's NIC. */
struct channel_view {
    const struct communicators *all;
    uint32_t communicator, channel, channels;
    uint32_t server, servers;
    uint32_t turn, gpus; /* the rank's place in its server's part of the channel */
};

static struct channel_view view_of(const struct collective *collective, struct lane_id lane)
{
    const struct communicators *all = collective->communicators;
    const uint32_t communicator = communicator_of(all, lane.rank);
    const struct member_place place = all->places[lane.rank];
    const uint32_t gpus = server_gpus(all, communicator, place.server);

    return (struct channel_view){
        .all = all,
        .communicator = communicator,
        .channel = lane.channel,
        .channels = channels_of(all, collective->shape, communicator),
        .server = place.server,
        .servers = all->servers[communicator].count,
        .turn = (place.gpu + gpus - lane.channel % gpus) % gpus,
        .gpus = gpus,
    };
}

static uint32_t rank_at(const struct channel_view *view, uint32_t server, uint32_t turn)
{
    return server_rank(view->all, view->communicator, server, view->channel + turn);
}

/* Each step sends one rank's share to the next rank. Later steps forward what has arrived. */
static struct lane_plan ring_lane(const struct collective *collective, struct lane_id lane,
                                  uint32_t rounds)
{
    const struct channel_view view = view_of(collective, lane);
    const uint32_t size = view.all->size, before = (view.server + view.servers - 1) % view.servers;
    const uint64_t stripes = (uint64_t)size * view.channels * collective->shape->qps;
    const bool is_sliced = collective->shape->slices_rings &&
                           collective->phase->amount / stripes >= 2 * LEAST_SLICE_BYTES;
    const uint32_t chunks = chunks_or(collective->shape, 1 + is_sliced);
    const bool leaves = view.turn + 1 == view.gpus && view.servers > 1;

    if (lane.channel >= view.channels)
        return (struct lane_plan){0};
    return (struct lane_plan){
        .piece_bytes = div_round_up(collective->phase->amount, stripes * chunks),
        .pieces = rounds * (size - 1) * chunks,
        .own_pieces = chunks,
        .nic = leaves ? rank_at(&view, view.server, 0) : lane.rank,
        .peer = leaves ? rank_at(&view, (view.server + 1) % view.servers, 0)
                       : rank_at(&view, view.server, view.turn + 1),
        .peers = 1,
        .input_count = 1,
        .inputs = {{view.turn ? rank_at(&view, view.server, view.turn - 1)
                              : rank_at(&view, before,
                                        server_gpus(view.all, view.communicator, before) - 1),
                    .channel = lane.channel}},
    };
}

/*
 * An in-order binary tree under node 0, in which every odd node is a leaf. The second tree numbers
 * the servers so that the first tree's leaves are its inner nodes.
 */
static uint32_t parent_node(uint32_t node, uint32_t count)
{
    uint32_t height = node & -node;

    return node & 2 * height || node + height >= count ? node - height : node + height;
}

static uint32_t child_node(uint32_t node, uint32_t count, bool is_higher)
{
    for (uint32_t step = 1; step < count; step *= 2) {
        uint32_t child = is_higher ? node + step : node - step;

        if (child && child < count && parent_node(child, count) == node)
            return child;
    }
    return NO_NODE;
}

/* It is its own inverse for an even count; for an odd one, `direction` is 1 or count - 1. */
static uint32_t renumber(uint32_t number, uint32_t count, uint32_t tree, uint32_t direction)
{
    return !tree ? number : count % 2 ? (number + direction) % count : count - 1 - number;
}

/* Each GPU's only child in its server is the next; the first GPU also has the server's children. */
static uint32_t tree_neighbor(const struct channel_view *view, uint32_t tree, enum tree_edge edge)
{
    uint32_t node = renumber(view->server, view->servers, tree, view->servers - 1);

    if (edge == EDGE_NEXT_GPU)
        return view->turn + 1 < view->gpus ? rank_at(view, view->server, view->turn + 1) : NO_NODE;
    if (view->turn)
        return edge == EDGE_UP ? rank_at(view, view->server, view->turn - 1) : NO_NODE;
    if (edge == EDGE_UP)
        node = node ? parent_node(node, view->servers) : NO_NODE;
    else
        node = child_node(node, view->servers, edge == EDGE_HIGHER_SERVER);
    return node == NO_NODE ? NO_NODE : rank_at(view, renumber(node, view->servers, tree, 1), 0);
}

static enum tree_edge edge_from_parent(const struct channel_view *view, uint32_t tree)
{
    uint32_t node = renumber(view->server, view->servers, tree, view->servers - 1);

    if (view->turn)
        return EDGE_NEXT_GPU;
    return parent_node(node, view->servers) < node ? EDGE_HIGHER_SERVER : EDGE_LOWER_SERVER;
}

/* Two trees each reduce half of the data to their root, and broadcast it from there. */
static struct lane_plan tree_lane(const struct collective *collective, struct lane_id lane)
{
    const struct channel_view view = view_of(collective, lane);
    const uint32_t tree = lane.edge / TREE_EDGES, edge = lane.edge % TREE_EDGES;
    const uint32_t parent = tree_neighbor(&view, tree, EDGE_UP);
    const uint64_t bytes =
        div_round_up(collective->phase->amount, collective->shape->qps * view.channels * 2);
    struct lane_plan plan = {
        .pieces = chunks_or(collective->shape,
                            min_u64(div_round_up(bytes, TREE_PIECE_BYTES), MOST_TREE_PIECES)),
        .nic = lane.rank,
        .peer = tree_neighbor(&view, tree, edge),
        .peers = 1,
    };

    if (lane.channel >= view.channels || plan.peer == NO_NODE)
        return (struct lane_plan){0};
    plan.piece_bytes = div_round_up(bytes, plan.pieces);
    if (edge != EDGE_UP && parent != NO_NODE) {
        plan.inputs[plan.input_count++] = (struct lane_id){
            parent, lane.channel, tree * TREE_EDGES + edge_from_parent(&view, tree)};
        return plan;
    }
    for (enum tree_edge down = EDGE_NEXT_GPU; down < TREE_EDGES; down++) {
        uint32_t child = tree_neighbor(&view, tree, down);

        if (child != NO_NODE)
            plan.inputs[plan.input_count++] =
                (struct lane_id){child, lane.channel, tree * TREE_EDGES + EDGE_UP};
    }
    plan.own_pieces = plan.input_count ? 0 : plan.pieces;
    return plan;
}

/* From `rank` to the rank `step` further, of what `rank - step` sends if `passes_on`. */
static struct lane_plan chain_lane(const struct collective *collective, uint32_t rank,
                                   uint32_t step, bool passes_on)
{
    uint32_t chunks = chunks_or(collective->shape, 1);

    return (struct lane_plan){
        .piece_bytes = div_round_up(collective->phase->amount, collective->shape->qps * chunks),
        .pieces = chunks,
        .own_pieces = passes_on ? 0 : chunks,
        .nic = rank,
        .peer = rank + step,
        .peers = 1,
        .input_count = passes_on,
        .inputs = {{.rank = rank - step}},
    };
}

static struct lane_plan first_channel_lane(const struct collective *collective, uint32_t rank)
{
    const struct communicators *all = collective->communicators;
    const uint32_t index = member_index(all, rank), last = all->size - 1;
    const struct lane_plan none = {0};

    switch (collective->phase->kind) {
    case PHASE_ALL_TO_ALL:
        return (struct lane_plan){
            .piece_bytes =
                div_round_up(collective->phase->amount, all->size * collective->shape->qps),
            .pieces = last,
            .own_pieces = last,
            .nic = rank,
            .peers = last,
        };
    case PHASE_PIPELINE:
        return index < last ? chain_lane(collective, rank, all->stride, index) : none;
    case PHASE_PIPELINE_BACK:
        return index ? chain_lane(collective, rank, -all->stride, index < last) : none;
    case PHASE_SEND:
        return rank + all->stride < all->ranks ? chain_lane(collective, rank, all->stride, false)
                                               : none;
    default:
        return rank >= all->stride ? chain_lane(collective, rank, -all->stride, false) : none;
    }
}

struct lane_plan collective_lane(const struct collective *collective, struct lane_id lane)
{
    const enum phase_kind kind = collective->phase->kind;

    if (kind == PHASE_TREE_ALL_REDUCE)
        return tree_lane(collective, lane);
    if (!lane.edge && kind < PHASE_TREE_ALL_REDUCE)
        return ring_lane(collective, lane, kind == PHASE_ALL_REDUCE ? 2 : 1);
    return lane.edge || lane.channel ? (struct lane_plan){0}
                                     : first_channel_lane(collective, lane.rank);
}

/* Zipf's law, with `place` from 0. */
static double popularity(const struct job_shape *shape, uint32_t place)
{
    return pow(place + 1, -shape->skew);
}

double popularity_sum_of(const struct communicators *communicators, const struct job_shape *shape)
{
    double sum = 0;

    for (uint32_t place = 0; place < communicators->size; place++)
        sum += popularity(shape, place);
    return sum;
}

struct piece collective_piece(const struct collective *collective, const struct lane_plan *plan,
                              uint32_t number)
{
    const struct communicators *all = collective->communicators;
    const struct job_shape *shape = collective->shape;

    if (collective->phase->kind != PHASE_ALL_TO_ALL)
        return (struct piece){plan->peer, plan->piece_bytes};

    const uint32_t communicator = communicator_of(all, plan->nic);
    const uint32_t index = (member_index(all, plan->nic) + 1 + number) % all->size;
    struct piece piece = {member_rank(all, communicator, index), plan->piece_bytes};
    if (shape->skew) {
        uint32_t place = (index + mix64(shape->skew_seed + communicator) % all->size) % all->size;

        piece.bytes = (uint64_t)ceil((double)collective->phase->amount * popularity(shape, place) /
                                     collective->popularity_sum / (double)shape->qps);
    }
    return piece;
}
