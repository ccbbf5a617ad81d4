/*
 * The links between the GPUs of a server, such as NVLink. Each GPU sends one transfer at a time, at
 * its link's speed, with no headers. Nothing limits what a GPU receives, and nothing is lost.
 */
#pragma once

#include <sys/queue.h>

#include "tools/lab/fabric/fabric.h"
#include "tools/lab/traffic/min_time.h"
#include "tools/lab/traffic/traffic.h"

struct server_transfer;

/* Starts zeroed. */
struct server_links {
    const struct fabric *fabric;
    struct gpu_link {
        STAILQ_HEAD(, server_transfer) transfers;
        tick_t free_at;
    } *gpus;                  /* by host; null if no server has several */
    struct min_time arrivals; /* of each host's first transfer */
};

/* Release it whether or not this fails. */
int server_links_init(struct server_links *links, const struct fabric *fabric, struct error *error);
void server_links_release(struct server_links *links);

/* Whether the transfer's hosts share a server. */
bool server_links_carry(const struct server_links *links, const struct transfer *transfer);

int server_links_post(struct server_links *links, const struct transfer *transfer, tick_t now,
                      struct error *error);

/* When the next transfer arrives, or TICK_NEVER. */
static inline tick_t server_links_next_time(const struct server_links *links)
{
    return links->gpus ? min_time_first(&links->arrivals).time : TICK_NEVER;
}

/* Takes that transfer. */
struct transfer server_links_take(struct server_links *links);
