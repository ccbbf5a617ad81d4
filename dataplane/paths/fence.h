/*
 * A fence moves a QP to another path without reordering it. It holds the QP's frames, charged to
 * the buffer, while a marker follows the QP's last frame down the old path. The marker's echo shows
 * that the earlier frames have reached their last queue, so the held frames may take the new path.
 * With no echo they take the old one. They are released at a paced rate, so that the move does not
 * look like congestion.
 *
 * A fence belongs to the worker that receives its QP. Control reads only `fences.frames`.
 *
 *   FREE        its bit in `fences.used` is clear
 *   WAIT_GRANT  !open && awaits_grant. Frames are held until the QP's reservation has a result.
 *   WAIT_ECHO   !open && !awaits_grant. Frames are held until `flushed`.
 *   DRAINING    open. Held frames are released in order, and new frames queue behind them.
 *
 *       +----------------------------- FREE <-----------------------------------+
 *       | hold                          | move                                  |
 *       v             result            v                                       |
 *   WAIT_GRANT ---------------------> WAIT_ECHO                                 |
 *     |   ^    <---------------------  |      ^                                 |
 *     |   |            hold            |      |                                 |
 *     |   | hold           done, abort |      | move                            |
 *     |   |                            v      |        no frame is left         |
 *     |   +-------------------------- DRAINING ---------------------------------+
 *     |               abort             ^
 *     +---------------------------------+
 *
 *   move    fence_start.
 *   hold    fence_await_grant.
 *   result  The reservation was granted, has ended, or has held the frames for long enough.
 *   done    The fence is `flushed`, or `to_hop_id` is the QP's own. The QP takes `to_hop_id`.
 *   abort   The move is given up, and the QP keeps its path: three markers had no echo, or the echo
 *           for a PATH_CONGESTED move reports a congested last hop; or, in WAIT_ECHO only, the far
 *           leaf is unknown or `to_hop_id` is no longer up. Or else the old path is dead or
 *           withdrawn, and the first released frame is placed afresh.
 *
 * Markers are sent in both waiting states, until their echo sets `flushed`.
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
    bool awaits_grant; /* stays closed until the QP's reservation chooses the next hop */
    bool flushed;      /* none of the QP's frames is left on the old path */
    bool qp_is_new;    /* the QP has sent nothing yet, so it starts flushed */
    bool open;         /* the held frames are being released */
    tick_t due;
    tick_t echo_due; /* of the last marker, were there no queue beyond our own */
    tick_t closed_at;
    tick_t retry_at;             /* after a move was given up: it is not closed again before this */
    const struct hop *drain_hop; /* the released frames' next hop, or null; valid in `generation` */
    const struct far_leaf *leaf;
    uint32_t generation;
    uint32_t credits; /* one for each frame that arrives while open; each releases a frame */
};

struct fences {
    uint64_t used; /* a bit for each fence in use */
    uint32_t last_number;
    uint64_t frames;
    struct fence each[MAX_FENCES];
};

/*
 * Starts a fenced move of the QP to `to`. False if all of the worker's fences are in use, or
 * if the QP is still draining from a move that was given up.
 */
bool fence_start(struct worker *worker, struct qp *qp, const struct hop *to,
                 enum path_reason reason);

/*
 * Holds the QP's frames for as long as its reservation asks, and then moves it to the granted path,
 * or else to `otherwise`. False as for fence_start.
 */
bool fence_await_grant(struct worker *worker, struct qp *qp, const struct hop *otherwise,
                       enum path_reason reason);

/* Charges and holds a frame that has VERDICT_WAIT_FENCE, or drops it. */
void fence_admit(struct worker *worker, struct rte_mbuf *frame);

/* Takes the echo of a marker, whether that was sent for a move or for ageing. */
void fence_rx_echo(struct worker *worker, const struct oam_msg *echo);

/* For a closed fence: sends its marker, or opens it once the move is done or given up. */
void fence_await_echo(struct worker *worker, struct fence *fence);

/* Removes the first held frame, which must exist. The frame stays charged to the buffer. */
struct rte_mbuf *fence_pop(struct fences *fences, struct fence *fence);

/* Frees the frames of a worker that has stopped. */
void fences_release(struct worker *worker);
