#include "control/forecast/path_plan.h"

#include <stdlib.h>

#include "dataplane/stats/switch_info.h"

#define DISAGREEMENT_GRACE_ROUNDS 4 /* the old plan is kept this long while leaves disagree */

/* A colouring problem, and what its numbers stand for. */
struct colouring_input {
    struct colouring_problem problem;
    struct colouring_edge *edges;
    uint64_t *keys; /* by edge */
    uint64_t leaves[TOPOLOGY_MAX_LEAVES + 1];
    uint64_t planes[MAX_PLANES];
    uint32_t mbps[(TOPOLOGY_MAX_LEAVES + 1) * MAX_PLANES];
};

/* Adds a word to a sorted set, if there is room. */
static void sorted_set_add(uint64_t *set, size_t *count, size_t most, uint64_t word)
{
    if (*count == most || bsearch(&word, set, *count, sizeof(word), compare_words))
        return;
    set[(*count)++] = word;
    qsort(set, *count, sizeof(word), compare_words);
}

/* `count` if it is not there. */
static uint32_t sorted_set_index(const uint64_t *set, size_t count, uint64_t word)
{
    const uint64_t *found = bsearch(&word, set, count, sizeof(word), compare_words);

    return (uint32_t)(found ? (size_t)(found - set) : count);
}

/* A leaf's uplinks, or null until all of them have been received. */
static const struct uplink_set *uplinks_of(const struct leaf_topology *topology,
                                           const struct sw *sw, uint64_t id)
{
    const struct topology_leaf *leaf = topology_find_leaf(topology, id);

    if (id == sw_info_read(sw).identity)
        return &topology->uplink_set;
    return leaf && topology_leaf_is_known(leaf) ? &leaf->uplink_set : NULL;
}

static bool crosses_fabric(const struct leaf_topology *topology, const struct sw *sw,
                           const struct forecast_stream *stream)
{
    struct known_host *const *ends = stream->pair->ends;

    return ends[0]->leaf != ends[1]->leaf && uplinks_of(topology, sw, ends[0]->leaf) &&
           uplinks_of(topology, sw, ends[1]->leaf);
}

static void add_links(struct colouring_input *input, const struct leaf_topology *topology,
                      const struct sw *sw)
{
    struct colouring_problem *problem = &input->problem;

    for (size_t leaf = 0; leaf < problem->leaf_count; leaf++) {
        const struct uplink_set *uplink_set = uplinks_of(topology, sw, input->leaves[leaf]);

        for (uint32_t i = 0; i < uplink_set->count; i++)
            sorted_set_add(input->planes, &problem->plane_count, MAX_PLANES,
                           uplink_set->uplinks[i].plane);
    }
    for (size_t leaf = 0; leaf < problem->leaf_count; leaf++) {
        const struct uplink_set *uplink_set = uplinks_of(topology, sw, input->leaves[leaf]);

        for (uint32_t i = 0; i < uplink_set->count; i++) {
            size_t plane =
                sorted_set_index(input->planes, problem->plane_count, uplink_set->uplinks[i].plane);

            if (plane < problem->plane_count)
                input->mbps[leaf * problem->plane_count + plane] += uplink_set->uplinks[i].mbps;
        }
    }
}

static uint64_t fastest_uplink(const struct uplink_set *uplink_set)
{
    uint64_t mbps = 0;

    for (uint32_t i = 0; i < uplink_set->count; i++)
        mbps = max_u64(mbps, uplink_set->uplinks[i].mbps);
    return mbps;
}

static void add_edge(struct colouring_input *input, const struct leaf_topology *topology,
                     const struct sw *sw, const struct forecast_stream *stream)
{
    struct colouring_problem *problem = &input->problem;
    struct known_host *const *ends = stream->pair->ends;
    struct colouring_edge edge = {.job = (uint32_t)stream->job->key};

    for (unsigned pattern = 0; pattern < MAX_PATTERNS; pattern++) {
        edge.mbps[pattern] = pair_mbps(stream->pair, stream->fans[pattern]);
        /* No one uplink could carry it, and it may have several QPs, which the policy spreads. */
        if (!stream->qp &&
            edge.mbps[pattern] > fastest_uplink(uplinks_of(topology, sw, ends[0]->leaf)))
            return;
    }
    for (unsigned end = 0; end < 2; end++)
        edge.leaves[end] = sorted_set_index(input->leaves, problem->leaf_count, ends[end]->leaf);
    input->keys[problem->edge_count] = stream->key;
    input->edges[problem->edge_count++] = edge;
}

static void build_problem(struct colouring_input *input, const struct leaf_topology *topology,
                          const struct sw *sw, const struct forecast_streams *streams)
{
    struct colouring_problem *problem = &input->problem;

    *problem = (struct colouring_problem){.edges = input->edges, .mbps = input->mbps};
    for (size_t i = 0; i < streams->count; i++)
        for (unsigned end = 0; end < 2 && crosses_fabric(topology, sw, &streams->each[i]); end++)
            sorted_set_add(input->leaves, &problem->leaf_count, ARRAY_SIZE(input->leaves),
                           streams->each[i].pair->ends[end]->leaf);
    add_links(input, topology, sw);
    for (size_t i = 0; i < streams->count && problem->edge_count < MAX_EDGES; i++)
        if (crosses_fabric(topology, sw, &streams->each[i]))
            add_edge(input, topology, sw, &streams->each[i]);
}

static uint64_t digest_of(const struct colouring_input *input)
{
    const struct colouring_problem *problem = &input->problem;
    uint64_t digest = mix_bytes(0, input->keys, problem->edge_count * sizeof(*input->keys));

    digest = mix_bytes(digest, input->edges, problem->edge_count * sizeof(*input->edges));
    digest = mix_bytes(digest, input->planes, sizeof(input->planes));
    digest = mix_bytes(digest, input->mbps,
                       problem->leaf_count * problem->plane_count * sizeof(*input->mbps));
    return problem->edge_count ? digest | 1 : 0;
}

static bool solve(const struct colouring_input *input, struct path_plan *path_plan)
{
    size_t count = input->problem.edge_count;
    struct plane_assignment *assignments = calloc(count + 1, sizeof(*assignments));
    struct colouring_outcome outcome = {0};
    uint8_t planes[MAX_EDGES];

    if (!assignments || (count && !colouring_solve(&input->problem, planes, &outcome))) {
        free(assignments);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        assignments[i] = (struct plane_assignment){
            input->keys[i], planes[i] == NO_PLANE ? 0 : (uint32_t)input->planes[planes[i]]};
    qsort(assignments, count, sizeof(*assignments), compare_words);
    free(path_plan->assignments);
    *path_plan = (struct path_plan){digest_of(input), assignments, count, outcome.overload};
    return true;
}

static bool adopt(struct path_plans *path_plans, const struct path_plan *path_plan)
{
    if (path_plans->agreed.digest == path_plan->digest)
        return true;

    struct plane_assignment *assignments = calloc(path_plan->count + 1, sizeof(*assignments));
    if (!assignments)
        return false;
    for (size_t i = 0; i < path_plan->count; i++)
        assignments[i] = path_plan->assignments[i];
    free(path_plans->agreed.assignments);
    path_plans->agreed = *path_plan;
    path_plans->agreed.assignments = assignments;
    path_plans->edition++;
    return true;
}

static bool check_agreement(struct path_plans *path_plans, struct leaf_topology *topology,
                            const struct colouring_input *input, tick_t now)
{
    if (!path_plans->disagreeing)
        path_plans->disagreeing_since = topology->full_rounds;
    path_plans->disagreeing = 0;
    for (size_t i = 0; path_plans->proposed.digest && i < input->problem.leaf_count; i++) {
        const struct topology_leaf *leaf = topology_find_leaf(topology, input->leaves[i]);

        path_plans->disagreeing += leaf && leaf->digest != path_plans->proposed.digest;
    }
    if (!path_plans->disagreeing)
        return adopt(path_plans, &path_plans->proposed);
    topology->query_at = min_u64(topology->query_at, now + (now - path_plans->proposed_at) / 2);
    return topology->full_rounds - path_plans->disagreeing_since < DISAGREEMENT_GRACE_ROUNDS ||
           adopt(path_plans, &(struct path_plan){0});
}

bool path_plans_update(struct path_plans *path_plans, struct leaf_topology *topology,
                       const struct sw *sw, const struct forecast_streams *streams, tick_t now)
{
    struct colouring_input *input = calloc(1, sizeof(*input));
    size_t most = min_u64(streams->count, MAX_EDGES) + 1;

    if (!input)
        return false;
    input->edges = calloc(most, sizeof(*input->edges));
    input->keys = calloc(most, sizeof(*input->keys));

    bool done = input->edges && input->keys;
    if (done)
        build_problem(input, topology, sw, streams);
    if (done && digest_of(input) != path_plans->proposed.digest) {
        done = solve(input, &path_plans->proposed);
        path_plans->proposed_at = now;
    }
    done = done && check_agreement(path_plans, topology, input, now);
    free(input->edges);
    free(input->keys);
    free(input);
    return done;
}

uint32_t path_plan_find_plane(const struct path_plan *path_plan, uint64_t key)
{
    const struct plane_assignment *assignment =
        path_plan->count ? bsearch(&key, path_plan->assignments, path_plan->count,
                                   sizeof(*assignment), compare_words)
                         : NULL;

    return assignment ? assignment->plane : 0;
}

void path_plans_release(struct path_plans *path_plans)
{
    free(path_plans->proposed.assignments);
    free(path_plans->agreed.assignments);
}
