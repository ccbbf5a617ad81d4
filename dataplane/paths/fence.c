/* Closes and opens fences. fence.h has the state diagram, and fence_drain.c empties open fences. */
#include "dataplane/paths/fence.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/marker.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/plan/follow.h"
#include "dataplane/qos/buffer.h"

#define MARKERS_PER_MOVE 3
#define DRAIN_TIMES_PER_HOLD 4       /* so that failing moves cannot keep a backlog held */
#define MOST_FAR_QUEUE_BYTES 2000000 /* for which one marker is awaited */

static struct fence *fence_of(struct worker *worker, const struct qp *qp)
{
    assert(!qp->path.fence || worker->paths->fences.used >> (qp->path.fence - 1) & 1);
    return qp->path.fence ? &worker->paths->fences.each[qp->path.fence - 1] : NULL;
}

static bool is_for_reservation(const struct fence *fence)
{
    return fence->reason == PATH_BOOKED || fence->reason == PATH_PLANNED;
}

/* Gives the QP a fence if it has none, and closes it. False as for fence_start. */
static bool close_fence(struct worker *worker, struct qp *qp, uint32_t to_hop_id,
                        enum path_reason reason)
{
    struct fences *fences = &worker->paths->fences;

    if (!qp->path.fence) {
        if (fences->used == UINT64_MAX)
            return false;

        unsigned slot = (unsigned)__builtin_ctzll(~fences->used);
        fences->used |= UINT64_C(1) << slot;
        fences->each[slot].head = NULL;
        WRITE_ONCE(qp->path.fence, (uint8_t)(slot + 1));
    } else if (worker->now < fence_of(worker, qp)->retry_at) {
        return false;
    }

    /* The marker goes at the next poll, behind any of the QP's frames that are in this burst. */
    struct fence *fence = fence_of(worker, qp);
    *fence = (struct fence){qp, fence->head, fence->tail, .to_hop_id = to_hop_id, .reason = reason};
    fence->closed_at = worker->now;
    fence->flushed = fence->qp_is_new = !qp->hop_id;
    qp->hop = NULL;
    worker->fences_at = 0;
    marker_renumber(worker, qp);
    return true;
}

bool fence_start(struct worker *worker, struct qp *qp, const struct hop *to,
                 enum path_reason reason)
{
    return close_fence(worker, qp, to->id, reason);
}

bool fence_await_grant(struct worker *worker, struct qp *qp, const struct hop *otherwise,
                       enum path_reason reason)
{
    if (!close_fence(worker, qp, otherwise->id, reason))
        return false;
    worker->paths->fences.each[qp->path.fence - 1].awaits_grant = true;
    return true;
}

void fence_admit(struct worker *worker, struct rte_mbuf *frame)
{
    struct fences *fences = &worker->paths->fences;
    struct fence *fence = &fences->each[frame_qp(frame)->path.fence - 1];

    assert(frame_qp(frame)->path.fence && fence->qp == frame_qp(frame));
    if (!buffer_admit_frame(worker, frame, meta_of(frame)->priority))
        return;
    meta_of(frame)->next = NULL;
    *(fence->head ? &meta_of(fence->tail)->next : &fence->head) = frame;
    fence->tail = frame;
    STAT_ADD(fences->frames, 1);
    if (fence->open) {
        fence->credits++;
        worker->fences_at = 0;
    }
}

static void open_fence(struct worker *worker, struct fence *fence)
{
    assert(!fence->open);
    fence->open = true;
    fence->drain_hop = NULL;
    fence->qp->path.marker = 0;
    fence->qp->path.moved_at = worker->now;
    fence->due = worker->now;
    worker->fences_at = 0;
}

static void give_up(struct worker *worker, struct fence *fence)
{
    STAT_ADD(worker->counters.moves_given_up, 1);
    fence->qp->path.failures += fence->qp->path.failures < UINT8_MAX;
    fence->retry_at = worker->now + DRAIN_TIMES_PER_HOLD * (worker->now - fence->closed_at);
    open_fence(worker, fence);
}

void fence_rx_echo(struct worker *worker, const struct oam_msg *echo)
{
    if (echo->subject >= worker->qps.touched)
        return;

    struct qp *qp = &worker->qps.entries[echo->subject];
    if (!qp->key.rest || !echo->number || qp->path.marker != echo->number)
        return;
    if (!qp->path.fence) {
        qp->path.flushed = true;
        return;
    }

    /* If the last hop is the bottleneck, a move would only spread its pauses to another path. */
    struct fence *fence = &worker->paths->fences.each[qp->path.fence - 1];
    assert(fence->qp == qp && !fence->open); /* an open fence's QP has no marker number */
    if (fence->reason == PATH_CONGESTED && echo->congested)
        give_up(worker, fence);
    else
        fence->flushed = true;
    worker->fences_at = 0;
}

static void finish_move(struct worker *worker, struct fence *fence, const struct qp_route *current)
{
    const struct hop *to = route_live_member(worker->tables, current->route, fence->to_hop_id);
    struct qp *qp = fence->qp;

    if (!to) {
        give_up(worker, fence);
        return;
    }
    if (fence->qp_is_new)
        WRITE_ONCE(qp->hop_id, 0);
    STAT_ADD(worker->counters.moves, qp->hop_id && qp->hop_id != to->id);
    qp->path.failures = 0;
    qp_take_path(qp, to, fence->reason);
    open_fence(worker, fence);
}

/*
 * A marker is awaited for twice the time that it is expected to take. A paused one can take longer,
 * so for moves that are not for congestion that doubles with each failed move, twice at most.
 */
static tick_t with_margin(const struct fence *fence, tick_t expected)
{
    return 2 * expected << (fence->reason == PATH_CONGESTED ? 0
                                                            : min_u64(fence->qp->path.failures, 2));
}

/*
 * Returns the time allowed for queues beyond our own. A probe that was paused reports the pause as
 * delay, however long ago that ended. So this follows the latest probe, and has a ceiling.
 */
static tick_t far_queue_allowance(const struct worker *worker, const struct fence *fence,
                                  const struct qp_route *current)
{
    const struct far_path *path = leaf_path(current->leaf, current->hop->id);

    if (!path || !path->measured)
        return 0;

    uint64_t bps =
        min_u64(port_bps(&worker->tables->profile->ports[hop_port(worker->tables, current->hop)]),
                path->last_link_bps);
    return min_u64(with_margin(fence, path->delay), pace_ticks(pace_of(bps), MOST_FAR_QUEUE_BYTES));
}

/* Sends the first marker, or another if the last is overdue. Gives up after the last of all. */
static void send_markers(struct worker *worker, struct fence *fence, const struct qp_route *current)
{
    tick_t allowance = far_queue_allowance(worker, fence, current);

    /* A reserved path is seldom probed, and may have a backlog that was spared from marking. */
    if (is_for_reservation(fence))
        allowance += reservation_linger(worker->tables, fence->qp->path.ingress);
    if (!fence->markers || fence->echo_due + allowance <= worker->now) {
        if (!current->leaf || fence->markers == MARKERS_PER_MOVE) {
            give_up(worker, fence);
            return;
        }
        marker_send(worker, fence->qp, current);
        fence->markers++;
        fence->echo_due =
            worker->now +
            with_margin(fence, current->leaf->round_trip + worker->tables->config->stall +
                                   uplink_delay(worker, hop_port(worker->tables, current->hop),
                                                current->flow_hdr.priority));
    }
    fence->due = fence->echo_due + allowance;
}

void fence_await_echo(struct worker *worker, struct fence *fence)
{
    struct qp_route current = qp_route_of(worker, fence->qp);

    assert(!fence->open && fence->markers <= MARKERS_PER_MOVE);
    tick_t held_until = fence->awaits_grant
                            ? plan_holds(worker, fence->qp, fence->closed_at, &fence->to_hop_id)
                            : 0;

    fence->awaits_grant = held_until;
    if (!current.hop || current.dead) {
        /* The old path delivers nothing more. The first released frame is placed afresh. */
        open_fence(worker, fence);
    } else if (!fence->awaits_grant && (fence->flushed || fence->to_hop_id == current.hop->id)) {
        finish_move(worker, fence, &current);
    } else if (fence->flushed || (fence->awaits_grant && !current.leaf)) {
        fence->due = held_until;
    } else {
        send_markers(worker, fence, &current);
    }
    if (!fence->open && is_for_reservation(fence))
        fence->due = min_u64(min_u64(fence->due, held_until ? held_until : TICK_NEVER),
                             plan_keep(worker, fence->qp));
}

struct rte_mbuf *fence_pop(struct fences *fences, struct fence *fence)
{
    struct rte_mbuf *frame = fence->head;

    DEBUG_ASSERT(fences->frames && frame_qp(frame) == fence->qp);
    fence->head = meta_of(frame)->next;
    WRITE_ONCE(fences->frames, fences->frames - 1);
    return frame;
}

void fences_release(struct worker *worker)
{
    struct fences *fences = &worker->paths->fences;

    FOR_EACH_BIT (slot, fences->used)
        while (fences->each[slot].head)
            worker_free(worker, fence_pop(fences, &fences->each[slot]));
}
