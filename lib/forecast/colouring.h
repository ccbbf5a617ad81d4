/*
 * The path plan. Leaves send to leaves, so streams are the edges of a bipartite graph, and giving
 * each a plane (a spine) so that no uplink or downlink is overloaded is colouring those edges. It
 * uses only integers and a fixed seed: the same problem gets the same answer on every switch. The
 * caller owns all data, and any thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_PATTERNS 8 /* of one job */
#define MAX_PLANES 64
#define MAX_EDGES 8192
#define NO_PLANE 0xff

/* A job sends one of its patterns at a time, and any may coincide with any of another job's. */
struct colouring_edge {
    uint32_t job; /* a job's edges lie together */
    uint32_t leaves[2];
    uint32_t mbps[MAX_PATTERNS];
};

struct colouring_problem {
    const struct colouring_edge *edges;
    size_t edge_count;
    const uint32_t *mbps; /* between each leaf and each plane, either way, by leaf; 0 for no link */
    size_t leaf_count;
    size_t plane_count;
};

struct colouring_outcome {
    uint64_t overload; /* 0 if nothing collides */
    uint64_t steps;    /* the work that it took */
};

/* Gives each edge a plane, or NO_PLANE if its leaves share none. False if memory ran out. */
bool colouring_solve(const struct colouring_problem *problem, uint8_t *planes,
                     struct colouring_outcome *outcome);
