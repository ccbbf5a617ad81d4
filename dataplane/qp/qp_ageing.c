#include "dataplane/qp/qp_ageing.h"

#include "dataplane/paths/marker.h"

#define SWEEP_ENTRIES 64 /* in one poll */

/*
 * Whether a silent QP's frames have left its egress queue. Were the QP removed while they are
 * paused there, its next frame could take another path and overtake them.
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
        qp->generation = 0; /* so that its next frame, if any, clears `expiring` */
        qp->leaves_after = departures + queued;
    }
    return !queued || (int32_t)(departures - qp->leaves_after) >= 0;
}

void qp_ageing_sweep(struct worker *worker)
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
