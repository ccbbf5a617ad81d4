/*
 * A collision or a move lasts microseconds, but a sender at line rate never drains the queue that
 * it leaves, and DCQCN would slow that sender for milliseconds. So each reserved byte that departs
 * lets the queue be longer, and each other byte takes that back many times over.
 */
#include "dataplane/plan/spare.h"

#include "dataplane/forecast/state.h"
#include "dataplane/plan/reservation.h"

#define RESERVED_CREDIT 3 /* enough for four QPs on one link */
#define UNRESERVED_DEBIT                                                                           \
    21                     /* so other traffic ends the sparing if it is an eighth of the bytes    \
                            */
#define OVERLOAD_SENDERS 8 /* the incast that an overloaded link is taken for */
#define SETTLING_LINGERS 4

static bool is_reserved(const struct worker *worker, struct rte_mbuf *frame, enum link_side side,
                        tick_t settling)
{
    const struct qp *qp = frame_qp(frame);

    if (!qp)
        return false;
    for (unsigned own = 0; own < 2; own++) {
        const struct reservation *found =
            reservation_find(worker->sw->reservations, side, READ_ONCE(qp->key.addresses),
                             own ? READ_ONCE(qp->key.rest) & BTH_24_BITS : 0);

        if (found &&
            (READ_ONCE(found->until) || READ_ONCE(found->ended_at) + settling > worker->now))
            return true;
    }
    return false;
}

enum traffic_kind {
    TRAFFIC_UNRESERVED,
    TRAFFIC_FITS,
    TRAFFIC_OVERLOADS, /* reserved, on a link between switches that has too much */
};

/* A host's link has no other path, so there an overload is an incast from its start. */
static enum traffic_kind kind_of(const struct worker *worker, const struct departure *departure)
{
    const struct reservations *table = worker->sw->reservations;
    const unsigned port = departure->port;
    const tick_t settling = SETTLING_LINGERS * reservation_linger(worker->tables, port);
    const tick_t overloaded_at = READ_ONCE(table->overloaded_at[port]);

    if (is_reserved(worker, departure->frames[0], SIDE_EGRESS, settling))
        return !overloaded_at ||
                       (overloaded_at != OVERSUBSCRIBED && overloaded_at + settling > worker->now)
                   ? TRAFFIC_FITS
                   : TRAFFIC_OVERLOADS;
    return READ_ONCE(table->host_mbps[SIDE_INGRESS][port]) <=
                       link_speed_mbps(worker->tables, port) &&
                   is_reserved(worker, departure->frames[0], SIDE_INGRESS, settling)
               ? TRAFFIC_FITS
               : TRAFFIC_UNRESERVED;
}

void spare_backlog(struct worker *worker, struct departure *departure)
{
    uint64_t *spared = &worker->sw->ports[departure->port].queues[departure->priority].spared_bytes;
    const uint64_t bytes = departure->bytes;

    if (!READ_ONCE(worker->sw->reservations->touched))
        return;

    const enum traffic_kind kind = kind_of(worker, departure);
    if (kind == TRAFFIC_OVERLOADS)
        departure->ramp = draining_ramp(worker, departure, OVERLOAD_SENDERS);
    *spared = kind == TRAFFIC_FITS ? *spared + RESERVED_CREDIT * bytes
                                   : sub_floor(*spared, UNRESERVED_DEBIT * bytes);
    *spared = min_u64(*spared, departure->queue_bytes - bytes);
    departure->queue_bytes -= *spared;
}
