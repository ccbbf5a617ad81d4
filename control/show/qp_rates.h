/*
 * How fast each QP, and each queue, goes at present: the change in its counters between two looks.
 * Nothing is measured until someone looks. For the control thread, which hands in the time.
 */
#pragma once

#include "control/loop/loop.h"
#include "dataplane/stats/qps.h"

/* A look that comes sooner than this after another, from any client, leaves the rates as they are.
 */
#define QP_RATES_MIN_WINDOW (50 * TICKS_PER_MS)
#define QP_RANKING_MAX 100

struct qp_rate {
    uint64_t identity; /* 0 for a free entry */
    uint64_t bytes, marks;
    tick_t at;
    float bps, marks_per_s;
    uint32_t entry;
    uint16_t egress; /* or QP_NO_EGRESS */
    uint8_t worker, ingress, priority;
};

/* One priority of one port. Shares are of the window. */
struct queue_rate {
    double bps, mean_bytes, paused_share, pausing_share;
    struct queue_sample {
        uint64_t bytes;
        double byte_ticks;
        tick_t paused, pausing;
    } last;
};

struct qp_rates {
    const struct sw *sw;
    tick_t at, window; /* of the queues */
    struct queue_rate (*queues)[PRIORITIES];
    struct qp_rate *qps[MAX_WORKERS]; /* beside each worker's entries */
    uint32_t seen[MAX_WORKERS];
};

int qp_rates_create(const struct sw *sw, struct qp_rates **rates, struct error *error);
void qp_rates_free(struct qp_rates *rates);

/* Does about a millisecond of one look. True once the look is complete. */
bool qp_rates_update(struct qp_rates *rates, struct qp_cursor *cursor, tick_t now);

/* Calls `visit` for each QP, as it was at the last look. */
void qp_rates_visit(const struct qp_rates *rates,
                    void (*visit)(void *context, const struct qp_rate *qp), void *context);

/* False if the QP has been forgotten since. */
bool qp_rates_read(const struct qp_rates *rates, const struct qp_rate *rate, struct qp_view *view);

/* The fastest of the QPs offered; among equals, those that have sent most. */
struct qp_ranking {
    uint64_t offered;
    unsigned count;
    const struct qp_rate *best[QP_RANKING_MAX];
};

void qp_ranking_offer(struct qp_ranking *ranking, unsigned most, const struct qp_rate *qp);

/* The rates that a control loop's commands share. */
struct qp_rates *qp_rates_of(const struct control_loop *loop);
