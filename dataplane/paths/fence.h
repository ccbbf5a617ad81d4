/*
 * Moving a QP without reordering it. Its frames are held here, charged to the buffer, while a
 * marker follows its last frame down the old path. The echo says that all before it have reached
 * their last queue, so the held ones may take the new path. If none comes, they take the old.
 * They catch up only while the path is idle, so that a move is not mistaken for congestion.
 */
#pragma once

#include "dataplane/paths/far_leaf.h"
#include "dataplane/qp/qp_table.h"

#define MAX_FENCES 64 /* at once, on one worker */

struct fence {
    struct qp *qp;
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    uint32_t to_hop_id;
    uint8_t reason; /* enum path_reason */
    uint8_t markers;
    bool awaits_grant; /* shut until its booking says where to */
    bool flushed;      /* nothing of its QP is left on the old path */
    bool qp_is_new;    /* since its QP has sent nothing yet */
    bool open;         /* and its frames are on their way out */
    tick_t due;
    const struct hop *drain_hop; /* once open, if known; valid only in `generation` */
    const struct far_leaf *leaf;
    uint32_t generation;
    uint32_t owed; /* frames that may leave because as many have come */
};

struct fences {
    uint64_t used; /* a bit for each */
    uint32_t last_number;
    uint64_t frames;
    struct fence each[MAX_FENCES];
};

/* Closes the QP's fence, or gives it one. False if too many QPs are moving already. */
bool fence_start(struct worker *worker, struct qp *qp, const struct hop *to,
                 enum path_reason reason);

/* The same, but it stays shut until fence_resolve, unless no marker comes back. */
bool fence_keep(struct worker *worker, struct qp *qp);

/* Moves a booked QP, kept or not. With null, one that is kept goes on by the path that it has. */
void fence_resolve(struct worker *worker, struct qp *qp, const struct hop *to);

/* Charges and keeps a frame that has VERDICT_WAIT_FENCE, or drops it. */
void fence_admit(struct worker *worker, struct rte_mbuf *frame);

void fence_rx_echo(struct worker *worker, const struct oam_msg *echo);

/* For a closed fence: sends its marker, or opens it once the move is done or given up. */
void fence_await_echo(struct worker *worker, struct fence *fence);

/* The fence must have a frame. It stays charged. */
struct rte_mbuf *fence_pop(struct fences *fences, struct fence *fence);

/* Frees the frames of a worker that has stopped. */
void fences_release(struct worker *worker);
