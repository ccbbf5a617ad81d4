/* The QPs that hosts' agents have announced. Bounded, and for one thread. It starts zeroed. */
#pragma once

#include <sys/queue.h>

#include "lib/forecast/forecast.h"

#define MAX_ANNOUNCED_QPS 65536
#define ANNOUNCED_QP_LIFETIME (30 * TICKS_PER_S)

struct announced_qp {
    struct forecast_qp qp;
    tick_t first_at, heard_at;
    TAILQ_ENTRY(announced_qp) link;
};

struct announced_qps {
    TAILQ_HEAD(, announced_qp) list; /* the one heard longest ago first; valid if `count` */
    void *tree;
    uint32_t count;
};

/* Adds, renews or removes one. Fails with -ENOSPC or -ENOMEM. */
int announced_qps_apply(struct announced_qps *qps, const struct forecast_qp *qp, tick_t now,
                        struct error *error);

/* Removes the QPs that were not renewed in time, and returns when the next one expires. */
tick_t announced_qps_expire(struct announced_qps *qps, tick_t now);
void announced_qps_release(struct announced_qps *qps);
