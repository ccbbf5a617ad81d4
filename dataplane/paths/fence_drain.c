#include "dataplane/paths/fence_drain.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/pipeline/pipeline.h"
#include "dataplane/qos/handoff.h"

#define ROOM_DIVISOR 16 /* of ecn_min */

static void release_first(struct worker *worker, struct fence *fence)
{
    struct rte_mbuf *frame = fence_pop(&worker->paths->fences, fence);
    struct qp *qp = fence->qp;

    /* The QP's ageing time runs from when its frames leave the fence, not from their arrival. */
    WRITE_ONCE(qp->last_seen, worker->now);
    qp->expiring = qp->path.flushed = false;
    if (fence->drain_hop && fence->generation == worker->qp_generation && --qp->review_in) {
        pipeline_resume(worker, frame, RX_FROM_FENCE, fence->drain_hop);
        return;
    }

    const struct ip_address destination = frame_destination(frame);
    enum verdict verdict = pipeline_resume(worker, frame, RX_FROM_FENCE, NULL);
    if (verdict >= VERDICT_DROP)
        return;

    const struct route *route =
        fib_lookup(worker->tables->fib, destination.version, destination.bytes);
    fence->drain_hop = verdict == VERDICT_WAIT_NEIGHBOR
                           ? NULL
                           : route_live_member(worker->tables, route, qp->hop_id);
    fence->leaf = far_leaves_lookup(&worker->paths->leaves, &destination);
    fence->generation = worker->qp_generation;
}

/* Returns the bytes that the QP's path can take now while staying well below its ECN threshold. */
static uint64_t idle_room(const struct worker *worker, const struct fence *fence)
{
    const struct qp *qp = fence->qp;
    unsigned port = qp->egress, priority = qp_key_priority(qp->key);

    if (port == QP_NO_EGRESS)
        return UINT64_MAX;

    const struct far_path *far = leaf_path(fence->leaf, qp->hop_id);
    uint64_t queued = READ_ONCE(worker->sw->ports[port].queues[priority].bytes) +
                      (far ? bytes_in(far->delay, far->last_link_bps) : 0);
    return sub_floor(worker->tables->config->ports[port].priorities[priority].ecn.min_bytes /
                         ROOM_DIVISOR,
                     queued);
}

/*
 * Releases one frame for each that has arrived, so that the QP keeps its rate. The backlog shrinks
 * while the path is idle, and when no frames arrive it leaves at half the ingress port's speed.
 */
static void drain(struct worker *worker, struct fence *fence, unsigned *budget)
{
    const struct tables *tables = worker->tables;
    uint64_t room = idle_room(worker, fence);
    tick_t now = worker->now;

    fence->due = max_u64(fence->due, sub_floor(now, tables->config->stall));
    for (; fence->head && fence->open && (room || fence->credits || fence->due <= now); --*budget) {
        uint32_t bytes = wire_bytes(fence->head->pkt_len);

        if (!*budget || (worker->handoffs && !handoff_room(worker))) {
            fence->due = *budget ? now + HANDOFF_RETRY : now;
            return;
        }
        fence->due = min_u64(fence->due, now) +
                     pace_ticks(tables->profile->ports[meta_of(fence->head)->ingress].wire_pace,
                                2 * (uint64_t)bytes);
        room = sub_floor(room, bytes);
        fence->credits -= fence->credits > 0;
        release_first(worker, fence);
    }
}

void fences_serve(struct worker *worker)
{
    struct fences *fences = &worker->paths->fences;
    unsigned budget = RELEASES_PER_POLL;
    tick_t due = TICK_NEVER;

    FOR_EACH_BIT (slot, fences->used) {
        struct fence *fence = &fences->each[slot];
        assert(fence->qp->key.rest && fence->qp->path.fence == slot + 1);

        if (fence->open)
            drain(worker, fence, &budget);
        if (!fence->open)
            fence_await_echo(worker, fence);
        if (fence->open && !fence->head) {
            WRITE_ONCE(fence->qp->path.fence, 0);
            fences->used &= ~(UINT64_C(1) << slot);
        } else {
            due = min_u64(due, fence->due);
        }
    }
    assert(fences->used || !fences->frames);
    worker->fences_at = max_u64(due, worker->now);
}
