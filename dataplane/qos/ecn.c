#include "dataplane/qos/ecn.h"

#include "dataplane/forecast/state.h"
#include "dataplane/plan/spare.h"

/* `l3` and `version` should be constants. */
static ALWAYS_INLINE bool mark_as(struct rte_mbuf *frame, unsigned l3, unsigned version)
{
    uint8_t *ip = frame_data(frame) + l3;
    const unsigned congested = ECN_CE << ecn_shift(version), clear = ~ip[1] & congested;

    if (UNLIKELY(clear - 1 >= congested - 1)) /* it is marked already, or not ECN-capable */
        return false;
    ip[1] |= (uint8_t)congested;
    /* RFC 1624, for a header that has grown by the bit that was clear. */
    if (version == 4 && RARELY(__builtin_sub_overflow(ip[IPV4_CHECKSUM + 1], (uint8_t)clear,
                                                      &ip[IPV4_CHECKSUM + 1]))) {
        /* The high byte lends. In one's complement, its own borrow comes from the low byte. */
        if (ip[IPV4_CHECKSUM] == 0)
            ip[IPV4_CHECKSUM + 1]--;
        ip[IPV4_CHECKSUM]--;
    }
    return true;
}

static ALWAYS_INLINE bool mark(struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);

    if (LIKELY(meta->l3 == ETH_BYTES && meta->ip_version == 4))
        return mark_as(frame, ETH_BYTES, 4);
    return meta->ip_version == 4 ? mark_as(frame, TAGGED_ETH_BYTES, 4)
                                 : meta->ip_version && mark_as(frame, meta->l3, 6);
}

static ALWAYS_INLINE bool mark_and_count(struct rte_mbuf *frame)
{
    struct qp *qp = frame_qp(frame);

    if (!mark(frame))
        return false;
    if (LIKELY(qp))
        WRITE_ONCE(qp->marks, READ_ONCE(qp->marks) + 1);
    return true;
}

/*
 * Returns how many it marked. Frames that the device has refused come first, and get no second
 * chance of a mark. Past the ramp's maximum all are chosen, which needs no bits.
 */
static NOINLINE unsigned mark_chosen(struct rte_mbuf *const *frames, uint64_t chosen)
{
    for (; chosen && UNLIKELY(meta_of(*frames)->ecn_checked); chosen >>= 1)
        frames++;

    const unsigned count = (unsigned)__builtin_popcountll(chosen);
    unsigned passed = 0;

    if (chosen & (chosen + 1)) {
        FOR_EACH_BIT (i, chosen)
            passed += !mark_and_count(frames[i]);
        return count - passed;
    }
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++)
        if (RARELY(!mark_and_count(frames[i])))
            passed++;
    return count - passed;
}

void ecn_force(struct rte_mbuf *frame)
{
    mark(frame);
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
