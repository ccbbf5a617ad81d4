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
    bool kept;    /* shut until its booking says where to */
    bool cleared; /* nothing of its QP is left on the old path */
    bool unsent;  /* since its QP has sent nothing yet */
    bool open;    /* and its frames are on their way out */
    tick_t due;
    const struct hop *way_out; /* once open, if known; valid only in `generation` */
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

struct arrival;

/* Closes the QP's fence, or gives it one. False if too many QPs are moving already. */
bool fence_start(struct worker *worker, struct qp *qp, const struct hop *to,
                 enum path_reason reason);

/* The same, but it stays shut until fence_resolve, unless no marker comes back. */
bool fence_keep(struct worker *worker, struct qp *qp);

/* Moves a booked QP, kept or not. With null, one that is kept goes on by the path that it has. */
void fence_resolve(struct worker *worker, struct qp *qp, const struct hop *to);

/* Charges and keeps a frame that routing left EGRESS_FENCED, or drops it. */
void fence_admit(struct arrival *arrival, struct rte_mbuf *frame);

void fence_rx_echo(struct worker *worker, const struct oam_msg *echo);

/* Serves bookings, sends markers, gives up, lets frames go, and sets `fences_at`. */
void fences_serve(struct worker *worker);

/* Whether a silent QP may be forgotten. If that is in doubt, a marker goes to find out. */
bool qp_may_expire(struct worker *worker, struct qp *qp);

/* Frees the frames of a worker that has stopped. */
void fences_release(struct worker *worker);
