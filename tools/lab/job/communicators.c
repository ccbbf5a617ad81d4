#include "tools/lab/job/communicators.h"

#include <stdlib.h>

struct communicators communicators_of(enum parallel_group group, uint32_t ranks,
                                      const struct parallelism *parallelism)
{
    const uint32_t tensor = (uint32_t)parallelism->tensor, expert = (uint32_t)parallelism->expert;
    const uint32_t stage = ranks / (uint32_t)parallelism->pipeline, data = stage / tensor;
    const uint32_t sizes_and_strides[PARALLEL_GROUPS][2] = {
        [PARALLEL_ALL] = {ranks, 1},
        [PARALLEL_TENSOR] = {tensor, 1},
        [PARALLEL_PIPELINE] = {ranks / stage, stage},
        [PARALLEL_DATA] = {data, tensor},
        [PARALLEL_EXPERT] = {expert, tensor},
        [PARALLEL_EXPERT_DATA] = {data / expert, tensor * expert},
        [PARALLEL_SEND] = {1, stage},
        [PARALLEL_SEND_BACK] = {1, stage},
    };

    return (struct communicators){ranks, sizes_and_strides[group][0],
                                  .stride = sizes_and_strides[group][1]};
}

/* `numbers` is by the fabric's server: its number here, plus one. It is all zero between calls. */
static void place_members(struct communicators *all, uint32_t communicator,
                          const struct traffic_host *hosts, const uint32_t *rank_hosts,
                          uint32_t *numbers)
{
    struct communicator_servers *servers = &all->servers[communicator];
    uint32_t *starts = &all->server_starts[(size_t)communicator * (all->size + 1)];

    for (uint32_t i = 0; i < all->size; i++) {
        uint32_t rank = member_rank(all, communicator, i), server = hosts[rank_hosts[rank]].server;

        if (!server || !numbers[server])
            numbers[server] = ++servers->count;
        all->places[rank] = (struct member_place){numbers[server] - 1, starts[numbers[server]]++};
        servers->most_gpus = (uint32_t)max_u64(servers->most_gpus, all->places[rank].gpu + 1);
    }
    for (uint32_t server = 0; server < servers->count; server++)
        starts[server + 1] += starts[server];
    for (uint32_t i = 0; i < all->size; i++) {
        uint32_t rank = member_rank(all, communicator, i);
        const struct member_place *place = &all->places[rank];

        all->by_server[communicator * all->size + starts[place->server] + place->gpu] = rank;
        numbers[hosts[rank_hosts[rank]].server] = 0;
    }
}

int communicators_place(struct communicators *all, const struct traffic_spec *spec,
                        const uint32_t *rank_hosts, struct error *error)
{
    uint32_t count = all->ranks / all->size;
    uint32_t *numbers = calloc((size_t)spec->host_count + 1, sizeof(*numbers));

    all->places = calloc(all->ranks, sizeof(*all->places));
    all->servers = calloc(count, sizeof(*all->servers));
    all->by_server = calloc(all->ranks, sizeof(*all->by_server));
    all->server_starts = calloc((size_t)all->ranks + count, sizeof(*all->server_starts));

    bool has_memory =
        numbers && all->places && all->servers && all->by_server && all->server_starts;
    for (uint32_t communicator = 0; has_memory && communicator < count; communicator++)
        place_members(all, communicator, spec->hosts, rank_hosts, numbers);
    free(numbers);
    return has_memory ? 0 : error_no_memory(error);
}

void communicators_release(struct communicators *all)
{
    free(all->places);
    free(all->servers);
    free(all->by_server);
    free(all->server_starts);
}
