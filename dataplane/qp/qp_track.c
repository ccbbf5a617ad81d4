#include "dataplane/qp/qp_track.h"

#include "dataplane/paths/paths.h"

#define SWEEP_ENTRIES 64 /* in one poll */
#define SWEEPS_PER_AGEING 4

struct qp *qp_track_new(struct worker *worker, struct qp_key key, const uint8_t *ipv6,
                        uint32_t hash)
{
    struct qp *qp = qp_table_add(&worker->qps, key, ipv6, hash);
    tick_t ageing = worker->tables->config->qps.ageing;

    if (qp) {
        STAT_ADD(worker->counters.qps_created, 1);
        worker->sweep_at = min_u64(worker->sweep_at, worker->now + ageing / SWEEPS_PER_AGEING);
        return qp;
    }
    if (worker->now >= worker->overflow_until &&
        (!worker->overflow_until ||
         far_leaves_flushed(&worker->paths->leaves, worker->overflowed_at)))
        worker->overflow_generation = worker->generation;
    worker->overflowed_at = worker->now;
    worker->overflow_until = worker->now + ageing;
    STAT_ADD(worker->counters.untracked_frames, 1);
    return NULL;
}

void qp_track_renew(struct worker *worker, struct qp *qp, unsigned port, unsigned opcode,
                    unsigned traffic_class)
{
    if (opcode_carries_data(opcode)) {
        struct pg_counters *group = &worker->rxqs[port]->counters.groups[qp_key_priority(qp->key)];

        STAT_ADD(group->roce_samples, 1);
        STAT_ADD(group->no_ect_samples, !(traffic_class & ECN_MASK));
    }
    qp->generation = worker->qp_generation;
    qp->hop = NULL;
    WRITE_ONCE(qp->path.ingress, (uint8_t)port);
    qp->expiring = qp->path.flushed = false;
    if (!qp->path.fence)
        qp->path.marker = 0;
    if (qp->clears == worker->tables->clears)
        return;
    WRITE_ONCE(qp->frames, 0);
    WRITE_ONCE(qp->bytes, 0);
    WRITE_ONCE(qp->marks, 0);
    WRITE_ONCE(qp->cnps, 0);
    WRITE_ONCE(qp->naks, 0);
    WRITE_ONCE(qp->clears, worker->tables->clears);
}

void qp_track_feedback(struct worker *worker, struct qp *qp, const uint8_t *bth)
{
    unsigned opcode = bth[BTH_OPCODE];

    if (opcode == OPCODE_CNP || bth[BTH_QP_WORD] & BTH_BECN)
        STAT_ADD(worker->counters.notifications, 1);
    if (opcode == OPCODE_CNP)
        STAT_ADD(qp->cnps, 1);
    else if ((opcode == OPCODE_RC_ACK || opcode == OPCODE_XRC_ACK) &&
             (bth[BTH_BYTES] & AETH_KIND_MASK) == AETH_KIND_NAK)
        STAT_ADD(qp->naks, 1);
}

/*
 * A silent QP may still have frames in a paused queue. Were it forgotten, its next frame could
 * take another path and pass them, so it stays until that queue has moved beyond them.
 */
static bool has_left(const struct worker *worker, struct qp *qp)
{
    if (qp->egress == QP_NO_EGRESS)
        return true;

    const struct queue *queue = &worker->sw->ports[qp->egress].queues[qp_key_priority(qp->key)];
    uint32_t queued = READ_ONCE(queue->frames);
    uint32_t departures = READ_ONCE(queue->departures);
    if (!qp->expiring) {
        qp->expiring = true;
        qp->generation = 0; /* so that its next frame, if one comes, undoes this */
        qp->leaves_after = departures + queued;
    }
    return !queued || (int32_t)(departures - qp->leaves_after) >= 0;
}

void qp_track_sweep(struct worker *worker)
{
    tick_t ageing = worker->tables->config->qps.ageing;
    struct qp_table *qps = &worker->qps;

    for (unsigned i = 0; i < SWEEP_ENTRIES && i < qps->touched; i++) {
        struct qp *qp = &qps->entries[worker->sweep_entry];

        worker->sweep_entry = worker->sweep_entry + 1 < qps->touched ? worker->sweep_entry + 1 : 0;
        if (qp->key.rest && worker->now - qp->last_seen >= ageing && has_left(worker, qp) &&
            qp_may_expire(worker, qp)) {
            qp_table_remove(qps, qp);
            STAT_ADD(worker->counters.qps_aged, 1);
        }
    }

    uint64_t steps = (qps->touched / SWEEP_ENTRIES + UINT64_C(1)) * SWEEPS_PER_AGEING;
    worker->sweep_at = qps->live ? worker->now + ageing / steps : TICK_NEVER;
}
