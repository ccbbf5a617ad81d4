/*
 * How a parallel group divides a job's ranks into communicators, and where their members run. The
 * members of one are `stride` ranks apart. Ranks count as in Megatron: by tensor, data, pipeline.
 */
#pragma once

#include "tools/lab/job/phases.h"
#include "tools/lab/traffic/traffic.h"

/* The sizes of a job's groups. Its ranks are a multiple of tensor x pipeline x expert. */
struct parallelism {
    uint64_t tensor, pipeline, expert;
};

/* Servers count from 0 within a communicator, in the order of their first members. */
struct communicators {
    uint32_t ranks, size, stride;
    struct member_place {
        uint32_t server, gpu; /* `gpu` counts the communicator's members in that server */
    } *places;                /* by rank */
    struct communicator_servers {
        uint32_t count, most_gpus;
    } *servers;              /* by communicator */
    uint32_t *by_server;     /* the ranks of each communicator, server after server */
    uint32_t *server_starts; /* where each server begins among those; size + 1 a communicator */
};

/* Sets only `ranks`, `size` and `stride`. For a send, `stride` is the distance to its peer. */
struct communicators communicators_of(enum parallel_group group, uint32_t ranks,
                                      const struct parallelism *parallelism);

/* Sets the rest. Release it whether or not this fails. */
int communicators_place(struct communicators *all, const struct traffic_spec *spec,
                        const uint32_t *rank_hosts, struct error *error);
void communicators_release(struct communicators *all);

static inline uint32_t communicator_of(const struct communicators *all, uint32_t rank)
{
    return rank / (all->stride * all->size) * all->stride + rank % all->stride;
}

static inline uint32_t member_index(const struct communicators *all, uint32_t rank)
{
    return rank / all->stride % all->size;
}

static inline uint32_t member_rank(const struct communicators *all, uint32_t communicator,
                                   uint32_t index)
{
    return (communicator / all->stride * all->size + index) * all->stride +
           communicator % all->stride;
}

static inline uint32_t server_gpus(const struct communicators *all, uint32_t communicator,
                                   uint32_t server)
{
    const uint32_t *start = &all->server_starts[(size_t)communicator * (all->size + 1) + server];

    return start[1] - start[0];
}

/* `gpu` wraps round within the server. */
static inline uint32_t server_rank(const struct communicators *all, uint32_t communicator,
                                   uint32_t server, uint32_t gpu)
{
    return all->by_server[communicator * all->size +
                          all->server_starts[(size_t)communicator * (all->size + 1) + server] +
                          gpu % server_gpus(all, communicator, server)];
}
