/*
 * A greedy start, and then chains of swaps between two planes, as in the proof of Koenig's theorem:
 * an edge that collides takes another plane, and whatever that displaces takes the first. For equal
 * edges and links such a chain always helps. For the rest, a chain that costs a little is taken
 * too.
 */
#include "lib/forecast/colouring.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "lib/random.h"
#include "lib/util.h"

#define FULL 1024 /* a link's capacity, in costs */
#define MAX_OVERLOAD (FULL << 12)
#define MAX_CHAIN 64
#define PATIENCE_PER_EDGE 20000 /* steps with no gain */
#define MAX_STEPS 2000000

/* Where an edge meets a leaf. A side is a leaf's uplinks, or its downlinks. */
struct end {
    uint32_t side;
    uint32_t cell; /* one job's part of one side */
};

struct colouring_state {
    const struct colouring_problem *problem;
    uint8_t *planes;
    struct end (*ends)[2];
    uint32_t *firsts, *at_side;       /* the edges of each side */
    uint64_t *loads;                  /* by side and plane: each job's heaviest pattern */
    uint64_t (*shares)[MAX_PATTERNS]; /* by cell and plane */
    int64_t cost;
    uint64_t steps;
    struct random random;
};

static uint64_t capacity(const struct colouring_state *state, uint32_t side, unsigned plane)
{
    return state->problem->mbps[side / 2 * state->problem->plane_count + plane];
}

static uint64_t *load_at(const struct colouring_state *state, uint32_t side, unsigned plane)
{
    return &state->loads[side * state->problem->plane_count + plane];
}

static bool is_overloaded(const struct colouring_state *state, uint32_t edge, unsigned end)
{
    uint32_t side = state->ends[edge][end].side;
    unsigned plane = state->planes[edge];

    return plane != NO_PLANE && *load_at(state, side, plane) > capacity(state, side, plane);
}

static bool may_take(const struct colouring_state *state, uint32_t edge, unsigned plane)
{
    return capacity(state, state->ends[edge][0].side, plane) &&
           capacity(state, state->ends[edge][1].side, plane);
}

/* A link's cost. It grows faster than the overload, so that what cannot fit is spread evenly. */
static int64_t penalty(uint64_t load, uint64_t mbps)
{
    if (load <= mbps)
        return 0;

    uint64_t over = min_u64((load - mbps) * FULL / mbps, MAX_OVERLOAD);
    return (int64_t)(over + over * over / FULL);
}

/* Adds an edge to its plane's links, or with a `sign` of -1 takes it off. */
static void add_load(struct colouring_state *state, uint32_t edge, int64_t sign)
{
    const uint32_t *rates = state->problem->edges[edge].mbps;
    unsigned plane = state->planes[edge];

    for (const struct end *end = state->ends[edge]; end < state->ends[edge] + 2; end++) {
        uint64_t *shares = state->shares[end->cell * state->problem->plane_count + plane];
        uint64_t *load = load_at(state, end->side, plane), mbps = capacity(state, end->side, plane);
        uint64_t before = 0, after = 0;

        for (unsigned pattern = 0; pattern < MAX_PATTERNS; pattern++) {
            before = max_u64(before, shares[pattern]);
            if (rates[pattern]) {
                state->cost -= penalty(shares[pattern], mbps);
                shares[pattern] += (uint64_t)(sign * rates[pattern]);
                state->cost += penalty(shares[pattern], mbps);
            }
            after = max_u64(after, shares[pattern]);
        }
        state->cost -= penalty(*load, mbps);
        *load += after - before;
        state->cost += penalty(*load, mbps);
    }
}

static void move(struct colouring_state *state, uint32_t edge, unsigned plane)
{
    if (state->planes[edge] != NO_PLANE)
        add_load(state, edge, -1);
    state->planes[edge] = (uint8_t)plane;
    if (plane != NO_PLANE)
        add_load(state, edge, 1);
    state->steps++;
}

static uint64_t fill_of(const struct colouring_state *state, uint32_t edge, unsigned plane)
{
    uint64_t fill = 0;

    for (const struct end *end = state->ends[edge]; end < state->ends[edge] + 2; end++) {
        uint64_t share =
            min_u64(*load_at(state, end->side, plane) * FULL / capacity(state, end->side, plane),
                    MAX_OVERLOAD);

        fill += share * share;
    }
    return fill;
}

/* Puts an edge on the cheapest plane, and among equals on the one that fills the links least. */
static void place(struct colouring_state *state, uint32_t edge)
{
    unsigned best = NO_PLANE;
    int64_t best_cost = INT64_MAX;
    uint64_t best_fill = 0;

    for (unsigned plane = 0; plane < state->problem->plane_count; plane++) {
        if (!may_take(state, edge, plane))
            continue;

        uint64_t before = fill_of(state, edge, plane);
        move(state, edge, plane);

        uint64_t fill = fill_of(state, edge, plane) - before;
        if (state->cost < best_cost || (state->cost == best_cost && fill < best_fill)) {
            best = plane;
            best_cost = state->cost;
            best_fill = fill;
        }
        move(state, edge, NO_PLANE);
    }
    move(state, edge, best);
}

static uint64_t peak_of(const struct colouring_edge *edge)
{
    uint64_t peak = 0;

    for (unsigned pattern = 0; pattern < MAX_PATTERNS; pattern++)
        peak = max_u64(peak, edge->mbps[pattern]);
    return peak;
}

/* Places the edges greedily, the fastest first by powers of two. */
static void place_all(struct colouring_state *state)
{
    for (int bits = 31; bits >= 0; bits--)
        for (uint32_t edge = 0; edge < state->problem->edge_count; edge++)
            if (peak_of(&state->problem->edges[edge]) >> bits == 1)
                place(state, edge);
}

static bool coincide(const struct colouring_edge *a, const struct colouring_edge *b)
{
    for (unsigned pattern = 0; pattern < MAX_PATTERNS; pattern++)
        if (a->mbps[pattern] && b->mbps[pattern])
            return true;
    return a->job != b->job;
}

/* An edge that `edge` collides with at that end, and that could go to `plane`; or itself. */
static uint32_t colliding_edge(struct colouring_state *state, uint32_t edge, unsigned end,
                               unsigned plane)
{
    const struct colouring_edge *edges = state->problem->edges;
    uint32_t side = state->ends[edge][end].side, first = state->firsts[side];
    uint32_t count = state->firsts[side + 1] - first;
    uint32_t at = (uint32_t)random_below(&state->random, count);

    for (uint32_t left = count; left; left--, at = at + 1 < count ? at + 1 : 0) {
        uint32_t other = state->at_side[first + at];

        state->steps += left % 32 == 0;
        if (other != edge && state->planes[other] == state->planes[edge] &&
            coincide(&edges[edge], &edges[other]) && may_take(state, other, plane))
            return other;
    }
    return edge;
}

/* Keeps as much of the chain as leaves the least cost, if that is within `slack` of the start's. */
static void try_chain(struct colouring_state *state, uint32_t edge, unsigned plane, int64_t slack)
{
    const unsigned planes[2] = {plane, state->planes[edge]};
    uint32_t chain[MAX_CHAIN];
    int64_t best = state->cost + slack;
    unsigned length = 0, kept = 0, end = (unsigned)random_below(&state->random, 2);

    do {
        move(state, edge, planes[length % 2]);
        chain[length++] = edge;
        if (state->cost <= best) {
            best = state->cost;
            kept = length;
        }
        end ^= length > 1 || !is_overloaded(state, edge, end);
        if (is_overloaded(state, edge, end))
            edge = colliding_edge(state, edge, end, planes[length % 2]);
    } while (edge != chain[length - 1] && edge != chain[0] && length < MAX_CHAIN);
    for (; length > kept; length--)
        move(state, chain[length - 1], planes[length % 2]);
}

/* Searches by chains. Leaves the best colouring found in `best`, and returns its cost. */
static int64_t improve(struct colouring_state *state, uint8_t *best)
{
    const struct colouring_problem *problem = state->problem;
    uint64_t patience = PATIENCE_PER_EDGE * problem->edge_count;
    uint64_t gained_at = state->steps;
    int64_t least = state->cost;

    memcpy(best, state->planes, problem->edge_count);
    while (least && state->steps < min_u64(gained_at + patience, MAX_STEPS)) {
        uint32_t edge = (uint32_t)random_below(&state->random, problem->edge_count);
        unsigned plane = (unsigned)random_below(&state->random, problem->plane_count);
        unsigned rarity = (unsigned)__builtin_ctzll(random_u64(&state->random) | 1U << 16);

        state->steps++;
        /* Edges that do not collide move too, now and then, and so make room. */
        if (plane == state->planes[edge] || !may_take(state, edge, plane) ||
            state->planes[edge] == NO_PLANE ||
            (!is_overloaded(state, edge, 0) && !is_overloaded(state, edge, 1) &&
             random_below(&state->random, 8)))
            continue;
        try_chain(state, edge, plane, (int64_t)rarity * FULL / 32);
        if (state->cost < least) {
            least = state->cost;
            gained_at = state->steps;
            memcpy(best, state->planes, problem->edge_count);
        }
    }
    assert(least >= 0);
    return least;
}

/* Fills in `ends`, `firsts` and `at_side`, and returns the number of cells. */
static uint32_t index_edges(struct colouring_state *state)
{
    const struct colouring_problem *problem = state->problem;
    const struct colouring_edge *edges = problem->edges;
    uint32_t *cursors = state->firsts + 1, cells = 0;

    assert(problem->plane_count <= MAX_PLANES); /* a plane fits a byte, beside NO_PLANE */
    for (size_t n = 0; n < 2 * problem->edge_count; n++)
        cursors[2 * (size_t)edges[n / 2].leaves[n % 2] + n % 2 + 1]++;
    for (size_t side = 0; side < 2 * problem->leaf_count; side++)
        cursors[side + 1] += cursors[side];
    for (size_t n = 0; n < 2 * problem->edge_count; n++)
        state->at_side[cursors[2 * (size_t)edges[n / 2].leaves[n % 2] + n % 2]++] = (uint32_t)n / 2;
    for (uint32_t side = 0; side < 2 * problem->leaf_count; side++) {
        for (uint32_t at = state->firsts[side]; at < state->firsts[side + 1]; at++) {
            uint32_t edge = state->at_side[at];

            cells +=
                at == state->firsts[side] || edges[state->at_side[at - 1]].job != edges[edge].job;
            state->ends[edge][side % 2] = (struct end){side, cells - 1};
        }
    }
    return cells;
}

bool colouring_solve(const struct colouring_problem *problem, uint8_t *planes,
                     struct colouring_outcome *outcome)
{
    size_t edges = problem->edge_count + 1, sides = 2 * problem->leaf_count;
    struct colouring_state state = {
        .problem = problem,
        .planes = malloc(edges),
        .ends = calloc(edges, sizeof(*state.ends)),
        .firsts = calloc(sides + 2, sizeof(*state.firsts)),
        .at_side = calloc(2 * edges, sizeof(*state.at_side)),
        .loads = calloc(sides * problem->plane_count + 1, sizeof(*state.loads)),
    };

    if (state.planes && state.ends && state.firsts && state.at_side && state.loads)
        state.shares =
            calloc(index_edges(&state) * problem->plane_count + 1, sizeof(*state.shares));

    bool done = state.shares;
    if (done) {
        memset(state.planes, NO_PLANE, edges);
        place_all(&state);
        assert(state.cost >= 0);
        outcome->overload = (uint64_t)improve(&state, planes);
        outcome->steps = state.steps;
    }
    free(state.planes);
    free(state.ends);
    free(state.firsts);
    free(state.at_side);
    free(state.loads);
    free(state.shares);
    return done;
}
