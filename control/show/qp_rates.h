/*
 * The current rate of each QP and queue, from the change in its counters between two updates.
 * Updates happen only when a command asks. The control loop owns the state. For the control thread,
 * which passes in the time.
 */
#pragma once

#include "control/loop/loop.h"
#include "dataplane/stats/qps.h"

/* An update that comes sooner than this after the last, from any client, changes no rate. */
#define QP_RATES_MIN_WINDOW (50 * TICKS_PER_MS)
#define QP_RANKING_MAX 100

struct qp_rate {
    uint64_t identity; /* 0 for a free entry */
    uint64_t bytes, marks;
    tick_t at, last_seen;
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
    struct qp_rate *qps[MAX_WORKERS]; /* indexed as each worker's QP table */
    uint32_t seen[MAX_WORKERS];
};

int qp_rates_create(const struct sw *sw, struct qp_rates **rates, struct error *error);
void qp_rates_free(struct qp_rates *rates);

/* Does about a millisecond of an update. True once the update is complete. */
bool qp_rates_update(struct qp_rates *rates, struct qp_cursor *cursor, tick_t now);

/* Calls `visit` for each QP, as it was at the last update. */
void qp_rates_visit(const struct qp_rates *rates,
                    void (*visit)(void *context, const struct qp_rate *qp), void *context);

/* False if the QP has aged out since the last update. */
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
