#include "dataplane/qos/ecn.h"

#include "dataplane/forecast/state.h"
#include "dataplane/plan/spare.h"

static ALWAYS_INLINE bool mark_as(struct rte_mbuf *frame, unsigned version, struct qp *qp)
{
    uint8_t *ip = frame_data(frame) + meta_of(frame)->l3;
    unsigned congested = ECN_CE << ecn_shift(version), clear = ~ip[1] & congested;

    if (UNLIKELY(clear - 1 >= congested - 1)) /* it is marked already, or not ECN-capable */
        return false;
    ip[1] |= (uint8_t)congested;
    if (version == 4) {
        /* RFC 1624, for a header that has grown by the bit that was clear. */
        int sum = load_be16(ip + IPV4_CHECKSUM) - (int)clear;

        store_be16(ip + IPV4_CHECKSUM, (uint16_t)(sum + (sum >> 31)));
    }
    if (qp)
        WRITE_ONCE(qp->marks, READ_ONCE(qp->marks) + 1);
    return true;
}

/* A frame that the device refused is offered again, and must not get a second chance of a mark. */
static ALWAYS_INLINE bool mark(struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);

    if (UNLIKELY(meta->ecn_checked))
        return false;
    return LIKELY(meta->ip_version == 4) ? mark_as(frame, 4, frame_qp(frame))
                                         : meta->ip_version && mark_as(frame, 6, frame_qp(frame));
}

/* Returns how many it marked. Past the ramp's maximum all are chosen, which needs no bits. */
static NOINLINE unsigned mark_chosen(struct rte_mbuf *const *frames, uint64_t chosen)
{
    const unsigned count = (unsigned)__builtin_popcountll(chosen);
    unsigned passed = 0;

    if (chosen & (chosen + 1)) {
        FOR_EACH_BIT (i, chosen)
            passed += !mark(frames[i]);
        return count - passed;
    }
    for (struct rte_mbuf *const *end = frames + count; frames < end; frames++)
        if (UNLIKELY(!mark(*frames)))
            passed++;
    return count - passed;
}

void ecn_force(struct rte_mbuf *frame)
{
    mark_as(frame, meta_of(frame)->ip_version, NULL);
}

void ecn_mark_burst(struct worker *worker, unsigned port, unsigned priority,
                    struct rte_mbuf *const *frames, unsigned count, uint32_t bytes)
{
    const struct ramp *ramp = &worker->tables->config->ports[port].priorities[priority].ecn;
    struct port *state = &worker->sw->ports[port];

    if (!ramp->enabled)
        return;

    struct policy_call call = policy_call_for(worker, POLICY_MARKING);
    struct departure departure = {port,   priority, ramp, state->queues[priority].bytes,
                                  frames, count,    bytes};
    uint32_t spared = 0;
    if (UNLIKELY(departure.queue_bytes - bytes > ramp->min_bytes / 4))
        spared = spare_backlog(worker, &departure);
    else
        state->queues[priority].spared_bytes = 0;
    if (UNLIKELY(worker->tables->forecast_table && worker->tables->forecast_table->has_incasts))
        departure.ramp = incast_ramp(worker, &departure);

    uint32_t chosen = tables_policy(worker->tables, POLICY_MARKING)->mark(&call, &departure);
    chosen &= ~spared & (uint32_t)((UINT64_C(1) << count) - 1);
    if (chosen)
        STAT_ADD(state->counters.queues[priority].marked, mark_chosen(frames, chosen));
}
