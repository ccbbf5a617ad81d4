#include "tools/lab/server_links.h"

#include <stdlib.h>

struct server_transfer {
    STAILQ_ENTRY(server_transfer) link;
    struct transfer transfer;
    tick_t arrives_at;
};

static const struct fabric_server *server_of(const struct fabric *fabric, uint32_t host)
{
    return &fabric->nodes[fabric->hosts[host]].server;
}

int server_links_init(struct server_links *links, const struct fabric *fabric, struct error *error)
{
    uint32_t first = 0;

    links->fabric = fabric;
    while (first < fabric->host_count && !server_of(fabric, first)->number)
        first++;
    if (first == fabric->host_count)
        return 0;
    if (!(links->gpus = calloc(fabric->host_count, sizeof(*links->gpus))))
        return error_no_memory(error);
    for (uint32_t host = 0; host < fabric->host_count; host++)
        STAILQ_INIT(&links->gpus[host].transfers);
    return min_time_init(&links->arrivals, fabric->host_count, error);
}

void server_links_release(struct server_links *links)
{
    while (links->arrivals.entries && server_links_next_time(links) != TICK_NEVER)
        server_links_take(links);
    min_time_free(&links->arrivals);
    free(links->gpus);
}

bool server_links_carry(const struct server_links *links, const struct transfer *transfer)
{
    uint32_t server = links->gpus ? server_of(links->fabric, transfer->source)->number : 0;

    return server && server == server_of(links->fabric, transfer->destination)->number;
}

static void schedule(struct server_links *links, uint32_t host)
{
    const struct server_transfer *first = STAILQ_FIRST(&links->gpus[host].transfers);

    min_time_set(&links->arrivals, host, first ? first->arrives_at : TICK_NEVER);
}

int server_links_post(struct server_links *links, const struct transfer *transfer, tick_t now,
                      struct error *error)
{
    const struct fabric_server *server = server_of(links->fabric, transfer->source);
    struct gpu_link *gpu = &links->gpus[transfer->source];
    struct server_transfer *posted = malloc(sizeof(*posted));

    if (!posted)
        return error_no_memory(error);
    gpu->free_at = max_u64(gpu->free_at, now) + (tick_t)((unsigned __int128)8 * transfer->bytes *
                                                         TICKS_PER_S / server->speed_bps);
    *posted =
        (struct server_transfer){.transfer = *transfer, .arrives_at = gpu->free_at + server->delay};
    STAILQ_INSERT_TAIL(&gpu->transfers, posted, link);
    schedule(links, transfer->source);
    return 0;
}

struct transfer server_links_take(struct server_links *links)
{
    const uint32_t host = min_time_first(&links->arrivals).item;
    struct server_transfer *first = STAILQ_FIRST(&links->gpus[host].transfers);
    const struct transfer transfer = first->transfer;

    STAILQ_REMOVE_HEAD(&links->gpus[host].transfers, link);
    free(first);
    schedule(links, host);
    return transfer;
}
