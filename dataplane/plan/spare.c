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
#define SETTLING_LINGERS                                                                           \
    4 /* for which an overload may be passing, and frames outlast a reservation */
#define LEAST_DATA_BYTES 128
#define SHARE_WINDOW_BYTES 65536
/* A long QP may still be leaving a path, or return to it, well after its reservation there. */
#define LONG_QP_BYTES 65536
#define LONG_QP_SETTLINGS 32

static const struct reservation *recent_reservation(const struct worker *worker,
                                                    const struct qp *qp, enum link_side side,
                                                    tick_t settling)
{
    const tick_t memory =
        READ_ONCE(qp->bytes) >= LONG_QP_BYTES ? LONG_QP_SETTLINGS * settling : settling;

    for (unsigned own = 0; own < 2; own++) {
        const struct reservation *found =
            reservation_find(worker->sw->reservations, side, READ_ONCE(qp->key.addresses),
                             own ? READ_ONCE(qp->key.rest) & BTH_24_BITS : 0);

        if (found && (READ_ONCE(found->until) || READ_ONCE(found->ended_at) + memory > worker->now))
            return found;
    }
    return NULL;
}

static uint64_t reserved_bytes(const struct worker *worker, const struct departure *departure,
                               enum link_side side, tick_t settling)
{
    const struct qp *last = NULL;
    uint64_t bytes = 0;
    bool counts = false;

    for (unsigned i = 0; i < departure->count; i++) {
        const struct rte_mbuf *frame = departure->frames[i];
        const struct qp *qp = frame_qp(frame);

        if (!qp || frame->pkt_len < LEAST_DATA_BYTES)
            continue;
        if (qp != last)
            counts = recent_reservation(worker, last = qp, side, settling);
        bytes += counts ? frame->pkt_len : 0;
    }
    return bytes;
}

static bool is_unmarked(const struct worker *worker, const struct qp *qp, tick_t settling)
{
    const struct forecast_table *forecasts = worker->tables->forecast_table;
    const struct pair_entry *pair =
        forecasts ? forecast_table_pair(forecasts, READ_ONCE(qp->key.addresses)) : NULL;

    if (pair && (pair->is_unmarked || pair->fan_in))
        return pair->is_unmarked;
    for (unsigned side = 0; side < LINK_SIDES; side++) {
        const struct reservation *found = recent_reservation(worker, qp, side, settling);

        if (found)
            return READ_ONCE(found->is_unmarked);
    }
    return false;
}

/* The other frames are marked for their own part of the queue. */
static uint32_t spare_announced(struct worker *worker, struct departure *departure,
                                uint64_t queue_bytes, tick_t settling)
{
    uint16_t *share =
        &worker->sw->ports[departure->port].queues[departure->priority].unmarked_share;
    const struct qp *last = NULL;
    uint64_t bytes = 0;
    uint32_t frames = 0;
    bool counts = false;

    for (unsigned i = 0; i < departure->count; i++) {
        const struct qp *qp = frame_qp(departure->frames[i]);

        if (qp != last)
            counts = (last = qp) && is_unmarked(worker, qp, settling);
        frames |= (uint32_t)counts << i;
        bytes += counts ? departure->frames[i]->pkt_len : 0;
    }
    *share = (uint16_t)(((uint64_t)*share * SHARE_WINDOW_BYTES + bytes * LINK_ONE) /
                        (SHARE_WINDOW_BYTES + departure->bytes));
    departure->queue_bytes =
        min_u64(departure->queue_bytes, departure->bytes + (queue_bytes - departure->bytes) *
                                                               (LINK_ONE - *share) / LINK_ONE);
    return frames;
}

uint32_t spare_backlog(struct worker *worker, struct departure *departure)
{
    const struct reservations *table = worker->sw->reservations;
    const unsigned port = departure->port;
    uint64_t *spared = &worker->sw->ports[port].queues[departure->priority].spared_bytes;

    if (!*spared && !READ_ONCE(table->active_count) && !worker->tables->forecast_table)
        return 0;

    const tick_t settling = SETTLING_LINGERS * reservation_linger(worker->tables, port);
    const tick_t overloaded_at = READ_ONCE(table->overloaded_at[port]);
    uint64_t fitting = reserved_bytes(worker, departure, SIDE_EGRESS, settling);

    if (fitting && (overloaded_at == OVERSUBSCRIBED ||
                    (overloaded_at && overloaded_at + settling <= worker->now))) {
        departure->ramp = draining_ramp(worker, departure, OVERLOAD_SENDERS);
        fitting = 0;
    } else if (!fitting && READ_ONCE(table->host_mbps[SIDE_INGRESS][port]) <=
                               link_speed_mbps(worker->tables, port)) {
        /* A host's link has no other path, so there an overload is an incast from its start. */
        fitting = reserved_bytes(worker, departure, SIDE_INGRESS, settling);
    }
    *spared = min_u64(sub_floor(*spared + RESERVED_CREDIT * fitting,
                                UNRESERVED_DEBIT * (departure->bytes - fitting)),
                      departure->queue_bytes - departure->bytes);
    departure->queue_bytes -= *spared;
    return spare_announced(worker, departure, departure->queue_bytes + *spared, settling);
}
