/*
 * Finds the QPs that have changed path, for the event log. It scans a worker's QP table only after
 * that worker's move counters have changed, and in bounded steps. The event monitor owns the state.
 * For the control thread.
 */
#pragma once

#include "control/events/log.h"
#include "dataplane/qp/qp_table.h"

#define QP_MOVES_LOGGED_PER_S 200 /* the rest are only counted */
#define QP_MOVES_STEP_ENTRIES 4096

/* Null for a QP that had no choice of path. */
extern const char *const path_reason_names[PATH_REASONS];

/* The scan of one worker's QP table. */
struct qp_move_scan {
    struct qp_moves_seen *seen; /* by entry of its table */
    uint32_t capacity;
    uint64_t counted;  /* the worker's move counters, when last read */
    int64_t unmatched; /* moves that the worker counted, less those found */
    uint32_t next;
    bool running;
    bool wanted;      /* another scan is needed, from the start */
    bool only_forced; /* log only forced moves, since the policy keeps no order */
};

struct qp_moves {
    const struct sw *sw;
    struct event_log *event_log;
    struct qp_move_scan scans[MAX_WORKERS];
    tick_t second_ends_at;
    unsigned logged;
    uint64_t unlogged;
};

/* qp_moves_release also accepts a struct that is zeroed, or for which this failed. */
int qp_moves_init(struct qp_moves *moves, const struct sw *sw, struct event_log *event_log,
                  struct error *error);
void qp_moves_release(struct qp_moves *moves);

/* Reads the move counters. `cleared` says that they were cleared since the last call. */
void qp_moves_count(struct qp_moves *moves, bool cleared);

/* Scans up to QP_MOVES_STEP_ENTRIES entries of each table. True if more remain. */
bool qp_moves_step(struct qp_moves *moves, tick_t now);
