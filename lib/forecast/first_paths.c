#include "lib/forecast/first_paths.h"

#include <stdlib.h>

#include "lib/util.h"

#define MAX_EDGES 1024
#define MAX_COLOURS 64

/* Leaves as senders and as receivers are the vertices, host pairs the edges, and uplinks the
 * colours. */
struct leaf_graph {
    unsigned leaf_bits; /* of an address, that name its leaf */
    unsigned edge_count, leaf_counts[2];
    struct edge {
        struct host_pair *pair;
        uint16_t leaves[2];
        uint8_t colour; /* from 1, or 0 */
    } edges[MAX_EDGES];
    const struct ip_address *leaves[2][MAX_EDGES]; /* a host of each */
    uint16_t users[2][MAX_EDGES]
                  [1 + MAX_COLOURS]; /* 1 + the edge that has the colour there, or 0 */
};

static unsigned common_bits(const struct ip_address *a, const struct ip_address *b)
{
    for (unsigned i = 0; a->version == b->version && i < sizeof(a->bytes); i++)
        if (a->bytes[i] != b->bytes[i])
            return 8 * i + (unsigned)__builtin_clz((unsigned)(a->bytes[i] ^ b->bytes[i]) << 24);
    return a->version == b->version ? 8 * sizeof(a->bytes) : 0;
}

/* Every leaf's hosts are taken to share a prefix as long as the shortest that sets ours apart. */
static unsigned leaf_bits_of(const struct timeline *timeline, const struct ip_address *local)
{
    const struct known_host *host;
    unsigned bits = 0;

    TAILQ_FOREACH (host, &timeline->hosts, link)
        if (!host->local)
            bits = (unsigned)max_u64(bits, 1 + common_bits(local, &host->address));
    return bits;
}

static uint16_t leaf_of(struct leaf_graph *graph, unsigned end, const struct ip_address *host)
{
    uint16_t leaf = 0;

    while (leaf < graph->leaf_counts[end] &&
           common_bits(graph->leaves[end][leaf], host) < graph->leaf_bits)
        leaf++;
    if (leaf == graph->leaf_counts[end])
        graph->leaves[end][graph->leaf_counts[end]++] = host;
    return leaf;
}

static int by_pair(const void *left, const void *right)
{
    return compare_u64(((const struct edge *)left)->pair->key,
                       ((const struct edge *)right)->pair->key);
}

/* Those that fill their hosts' links, in an order that is the same on every leaf. */
static void gather_edges(struct leaf_graph *graph, const struct timeline *timeline,
                         const struct prediction *with)
{
    const struct timeline_transfer *each;

    for (uint32_t i = 0; i < timeline->job_count; i++) {
        TAILQ_FOREACH (each, &timeline->jobs[i]->open, in_job) {
            const struct prediction *own = &each->prediction;
            struct known_host *const *ends = each->pair->ends;

            if (graph->edge_count < MAX_EDGES && each->fans[0] == 1 && each->fans[1] == 1 &&
                own->start < with->start + with->duration &&
                with->start < own->start + own->duration &&
                common_bits(&ends[0]->address, &ends[1]->address) < graph->leaf_bits)
                graph->edges[graph->edge_count++].pair = each->pair;
        }
    }
    qsort(graph->edges, graph->edge_count, sizeof(struct edge), by_pair);
}

static uint8_t free_colour(const uint16_t *users, unsigned colours)
{
    for (unsigned colour = 1; colour <= colours; colour++)
        if (!users[colour])
            return (uint8_t)colour;
    return 0;
}

/* Konig's method: an edge takes a colour that is free at one end, and displaces its user at the
 * other. */
static void colour_edge(struct leaf_graph *graph, struct edge *edge, unsigned colours)
{
    const uint8_t free_at[2] = {free_colour(graph->users[0][edge->leaves[0]], colours),
                                free_colour(graph->users[1][edge->leaves[1]], colours)};

    for (unsigned end = 0; edge && free_at[0] && free_at[1]; end = !end) {
        const uint16_t number = (uint16_t)(edge - graph->edges + 1);
        const uint8_t colour = free_at[end];
        const uint16_t displaced = graph->users[!end][edge->leaves[!end]][colour];

        edge->colour = colour;
        graph->users[0][edge->leaves[0]][colour] = graph->users[1][edge->leaves[1]][colour] =
            number;
        edge = displaced ? &graph->edges[displaced - 1] : NULL;
        if (edge)
            graph->users[end][edge->leaves[end]][colour] = 0;
    }
}

void first_paths_guess(struct timeline *timeline, const struct timeline_transfer *transfer,
                       unsigned uplinks)
{
    struct leaf_graph *graph =
        transfer->fans[0] == 1 && transfer->fans[1] == 1 ? calloc(1, sizeof(*graph)) : NULL;

    if (graph) {
        graph->leaf_bits = leaf_bits_of(timeline, &transfer->pair->ends[0]->address);
        gather_edges(graph, timeline, &transfer->prediction);
        for (struct edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++) {
            for (unsigned end = 0; end < 2; end++)
                edge->leaves[end] = leaf_of(graph, end, &edge->pair->ends[end]->address);
            if (edge == graph->edges || edge->pair != edge[-1].pair)
                colour_edge(graph, edge, uplinks);
        }
        for (const struct edge *edge = graph->edges; edge < graph->edges + graph->edge_count;
             edge++)
            if (!edge->pair->first_path)
                edge->pair->first_path = edge->colour ? edge->colour : NO_FIRST_PATH;
    }
    if (!transfer->pair->first_path)
        transfer->pair->first_path = NO_FIRST_PATH;
    free(graph);
}
