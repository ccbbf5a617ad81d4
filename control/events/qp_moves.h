/*
 * Finds the QPs that have moved, for the history. It reads a worker's table only after that
 * worker's counts of moves have changed, and a part at a time. For the control thread.
 */
#pragma once

#include "control/events/log.h"
#include "dataplane/qp/qp_table.h"

#define QP_MOVES_LOGGED_PER_S 200 /* the rest are only counted */
#define QP_MOVES_STEP_ENTRIES 4096

/* Null where there was no choice. */
extern const char *const path_reason_names[PATH_REASONS];

/* Of one worker. */
struct qp_move_scan {
    struct qp_moves_seen *seen; /* by entry of its table */
    uint32_t capacity;
    uint64_t counted;  /* its counters, when last read */
    int64_t unmatched; /* moves that it has counted, less those found */
    uint32_t next;
    bool running;
    bool wanted;      /* once more, from the start */
    bool only_forced; /* the others were made by a policy that keeps no order, and are no news */
};

struct qp_moves {
    const struct sw *sw;
    struct event_log *event_log;
    struct qp_move_scan scans[MAX_WORKERS];
    tick_t second_ends_at;
    unsigned logged;
    uint64_t unlogged;
};

/* One that is zeroed, or that failed, may be released too. */
int qp_moves_init(struct qp_moves *moves, const struct sw *sw, struct event_log *event_log,
                  struct error *error);
void qp_moves_release(struct qp_moves *moves);

/* Reads the counters. `cleared` says that they have started from zero since the last time. */
void qp_moves_count(struct qp_moves *moves, bool cleared);

/* Looks at up to QP_MOVES_STEP_ENTRIES entries of each table. True if there are more to look at. */
bool qp_moves_step(struct qp_moves *moves, tick_t now);
