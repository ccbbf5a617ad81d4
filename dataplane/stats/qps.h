/*
 * The workers' QP tables, an entry at a time. Entries never move, so a scan may be spread over many
 * calls. For the control thread.
 */
#pragma once

#include "dataplane/qp/qp_table.h"
#include "dataplane/switch.h"

/* One worker's table. */
struct qp_table_stats {
    uint32_t capacity;
    uint32_t touched;  /* no entry from this index on has ever been used */
    tick_t cleared_at; /* when its QPs' counters were last cleared */
};

/* A place among all workers' entries. It starts as zero. */
struct qp_cursor {
    uint32_t worker, entry;
};

struct qp_table_stats qp_table_stats_read(const struct sw *sw, unsigned worker);

/* Moves on to the first entry at or after the cursor that was ever used. False at the end. */
bool qp_cursor_find(const struct sw *sw, struct qp_cursor *cursor);

/* Copies the QP in an entry. False if the entry is free. */
bool qp_stats_read(const struct sw *sw, struct qp_cursor at, struct qp_view *qp);

/*
 * The same, but also false if the QP has never changed path. It finds that out from a cache line
 * which forwarding leaves alone, so a frequent scan does not slow the worker.
 */
bool qp_stats_read_if_moved(const struct sw *sw, struct qp_cursor at, struct qp_view *qp);
