/*
 * The ideal fabric. Tier by tier from the leaves up, switches that share a neighbour below become
 * one switch, and then parallel links become one link. A Clos fabric becomes a tree, with no choice
 * of path and the same capacity between its tiers.
 */
#include <stdlib.h>

#include "tools/lab/fabric/build.h"

#define NO_NODE UINT32_MAX

/* By node of the original fabric. */
struct merging {
    uint32_t *hops;   /* from the nearest host */
    uint32_t *merged; /* a union-find forest, whose roots are the lowest nodes */
    uint32_t *above;  /* of a root: any neighbour in the next tier, or NO_NODE */
};

static uint32_t root_of(struct merging *merging, uint32_t node)
{
    while (merging->merged[node] != node)
        node = merging->merged[node] = merging->merged[merging->merged[node]];
    return node;
}

/* False if there is no such tier. */
static bool merge_tier(const struct fabric *fabric, struct merging *merging, uint32_t tier)
{
    bool exists = false;

    for (uint32_t end = 0; end < 2 * fabric->link_count; end++) {
        uint32_t lower = fabric_end(fabric, end)->node, upper = fabric_end(fabric, end ^ 1)->node;

        if (merging->hops[upper] != tier || merging->hops[lower] != tier - 1)
            continue;
        exists = true;

        uint32_t *above = &merging->above[root_of(merging, lower)];
        if (*above == NO_NODE)
            *above = upper;

        uint32_t a = root_of(merging, *above), b = root_of(merging, upper);
        merging->merged[max_u64(a, b)] = (uint32_t)min_u64(a, b);
    }
    return exists;
}

/* The links of one node of the ideal fabric to nodes with higher numbers, as a list. */
struct link_lists {
    uint32_t *last;     /* by node: its latest link plus one, or 0 */
    uint32_t *previous; /* by link: likewise */
};

/* Adds a link's capacity to the pool between its nodes, which has the least delay of its links. */
static int pool_link(struct fabric *ideal, struct link_lists *lists, struct fabric_link link,
                     struct error *error)
{
    const uint32_t a = link.ends[0].node, b = link.ends[1].node;
    uint32_t *last = &lists->last[min_u64(a, b)];

    for (uint32_t each = *last; each; each = lists->previous[each - 1]) {
        struct fabric_link *pool = &ideal->links[each - 1];

        if (max_u64(pool->ends[0].node, pool->ends[1].node) != max_u64(a, b))
            continue;
        pool->speed_bps += link.speed_bps;
        pool->error_rate +=
            (link.error_rate - pool->error_rate) * (double)link.speed_bps / (double)pool->speed_bps;
        pool->delay = min_u64(pool->delay, link.delay);
        pool->capture |= link.capture;
        pool->pooled++;
        return 0;
    }
    lists->previous[ideal->link_count] = *last;
    *last = ideal->link_count + 1;
    return fabric_join(ideal, &link, error);
}

static int pool_links(const struct fabric *fabric, const uint32_t *numbers, struct fabric *ideal,
                      struct error *error)
{
    struct link_lists lists = {calloc(ideal->node_count, sizeof(uint32_t)),
                               calloc(fabric->link_count, sizeof(uint32_t))};
    int result = lists.last && lists.previous ? 0 : error_no_memory(error);

    for (uint32_t i = 0; i < fabric->link_count && lists.last && lists.previous && !result; i++) {
        struct fabric_link link = fabric->links[i];

        for (struct fabric_end *end = link.ends; end < link.ends + 2; end++)
            end->node = numbers[end->node];
        if (link.ends[0].node != link.ends[1].node)
            result = pool_link(ideal, &lists, link, error);
    }
    free(lists.last);
    free(lists.previous);
    return result;
}

/* A merged switch has the name and the id of its first part. */
static int rebuild(const struct fabric *fabric, struct merging *merging, struct fabric *ideal,
                   struct error *error)
{
    uint32_t *numbers = merging->above, count = 0;

    for (uint32_t node = 0; node < fabric->node_count; node++)
        numbers[node] = root_of(merging, node) == node ? count++ : numbers[root_of(merging, node)];

    int result = fabric_allocate(ideal, fabric->host_count, count - fabric->host_count,
                                 fabric->link_count, error);
    for (uint32_t node = 0; node < fabric->node_count && !result; node++) {
        const struct fabric_node *old = &fabric->nodes[node];

        if (merging->merged[node] == node)
            ideal->nodes[numbers[node]] =
                (struct fabric_node){old->name, old->role, .id = old->id, .server = old->server};
    }
    if (!result)
        result = pool_links(fabric, numbers, ideal, error);
    return result ? result : fabric_finish(ideal, false, error);
}

int fabric_make_ideal(struct fabric *fabric, struct error *error)
{
    const size_t count = fabric->node_count;
    uint32_t *scratch = calloc(3 * count, sizeof(*scratch));
    struct merging merging = {scratch, scratch + count, scratch + 2 * count};
    struct fabric ideal = {.is_ideal = true};

    if (!scratch)
        return error_no_memory(error);
    fabric_count_hops(fabric, merging.above, merging.hops);
    for (uint32_t node = 0; node < count; node++) {
        merging.merged[node] = node;
        merging.above[node] = NO_NODE;
    }
    for (uint32_t tier = ROLE_SPINE; merge_tier(fabric, &merging, tier); tier++)
        ;

    int result = rebuild(fabric, &merging, &ideal, error);
    free(scratch);
    fabric_release(fabric);
    *fabric = ideal;
    return result;
}
