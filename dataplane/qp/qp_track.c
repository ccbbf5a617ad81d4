/* The QP stage: finds or creates each frame's QP entry, counts the frame, and takes the cached hop.
 */
#include "dataplane/qp/qp_track.h"

#include "dataplane/paths/qp_path.h"
#include "dataplane/pipeline/stages.h"
#include "dataplane/qp/qp_ageing.h"

/* With more QPs than this, the lines of the index that they use outgrow a core's own cache. */
#define CACHED_QPS 8192

/* Null if the table is full. */
static struct qp *add_qp(struct worker *worker, struct qp_key key, const uint8_t *ipv6,
                         uint32_t hash)
{
    struct qp *qp = qp_table_add(&worker->qps, key, ipv6, hash);
    tick_t ageing = worker->tables->config->qps.ageing;

    if (qp) {
        STAT_ADD(worker->counters.qps_created, 1);
        worker->sweep_at = min_u64(worker->sweep_at, worker->now + ageing / SWEEPS_PER_AGEING);
        return qp;
    }
    worker->overflow_until = worker->now + ageing;
    STAT_ADD(worker->counters.untracked_frames, 1);
    return NULL;
}

/* For an entry that has not been used since `qp_generation` changed, or has had only CNPs. */
static NOINLINE void renew(struct worker *worker, struct qp *qp, struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    const unsigned port = meta_of(frame)->ingress;

    if (qp->generation == ~worker->qp_generation) {
        qp_save_flow(worker, frame, &headers);
        return;
    }
    if (bth_carries_data(frame_data(frame) + headers.l4 + UDP_BYTES)) {
        struct pg_counters *group = &worker->rxqs[port]->counters.groups[qp_key_priority(qp->key)];

        STAT_ADD(group->roce_samples, 1);
        STAT_ADD(group->no_ect_samples, !(headers.traffic_class & ECN_MASK));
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

/* Counts CNPs, NAKs and ACKs with BECN. */
static ALWAYS_INLINE void count_feedback(struct worker *worker, const struct rx_frame *frame)
{
    const uint8_t *bth = frame->data + frame->bth;
    struct qp *qp = frame->qp;

    if (frame->opcode == OPCODE_CNP) {
        STAT_ADD(worker->counters.notifications, 1);
        STAT_ADD(qp->cnps, 1);
        return;
    }
    if (RARELY(bth[BTH_QP_WORD] & BTH_BECN))
        STAT_ADD(worker->counters.notifications, 1);
    if (RARELY((bth[BTH_BYTES] & AETH_KIND_MASK) == AETH_KIND_NAK) &&
        (frame->opcode == OPCODE_RC_ACK || frame->opcode == OPCODE_XRC_ACK))
        STAT_ADD(qp->naks, 1);
}

/* The two addresses of an IPv6 frame, which its key holds only as a hash; else null. */
static ALWAYS_INLINE const uint8_t *ipv6_addresses(struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);

    return UNLIKELY(meta->ip_version == 6) ? frame_data(frame) + meta->l3 + IPV6_SOURCE : NULL;
}

static NOINLINE struct qp *find_or_add(struct worker *worker, struct rte_mbuf *frame,
                                       const struct qp_key *key)
{
    const uint8_t *ipv6 = ipv6_addresses(frame);
    uint32_t hash = qp_hash(*key);
    struct qp *qp = qp_table_find(&worker->qps, *key, ipv6, hash);

    return qp ? qp : add_qp(worker, *key, ipv6, hash);
}

static ALWAYS_INLINE void request_route(struct rx_burst *burst, const struct rx_frame *frame)
{
    if (frame->verdict == VERDICT_ROUTE)
        burst->needs_route |= rx_frame_bit(burst, frame);
}

static ALWAYS_INLINE void track(struct rx_burst *burst, struct rx_frame *frame, rx_kind_t kind,
                                uint32_t generation, tick_t now)
{
    struct rte_mbuf *mbuf = frame->mbuf;
    struct qp *qp = frame->qp;

    if (UNLIKELY(!qp_has_key(qp, frame->key, NULL)) ||
        (kind_has(kind, RX_IPV6) && !qp_has_key(qp, frame->key, ipv6_addresses(mbuf)))) {
        qp = frame->qp =
            kind_has(kind, RX_ROCE) ? find_or_add(burst->worker, mbuf, &frame->key) : NULL;
        if (!qp) {
            frame_set_qp(mbuf, NULL);
            request_route(burst, frame);
            return;
        }
    }
    frame_set_qp(mbuf, qp);
    if (UNLIKELY(qp->generation != generation) &&
        (qp->generation != ~generation || frame->opcode != OPCODE_CNP))
        renew(burst->worker, qp, mbuf);
    WRITE_ONCE(qp->last_seen, now);
    STAT_ADD(qp->frames, 1);
    STAT_ADD(qp->bytes, mbuf->pkt_len);
    if (UNLIKELY(frame->opcode >= OPCODE_RC_ACK)) /* SEND and WRITE are below */
        count_feedback(burst->worker, frame);
    if (kind_verdict(kind) == VERDICT_ROUTE &&
        (UNLIKELY(!(frame->hop = qp->hop)) ||
         (UNLIKELY(!--qp->review_in) && !review_can_wait(burst, frame)))) {
        qp->hop = NULL;
        request_route(burst, frame);
    }
}

/* In passes, so that the cache misses of the index overlap, and then those of the entries. */
void qp_track_burst(struct rx_burst *burst)
{
    const struct qp_table table = burst->worker->qps;
    const uint32_t generation = burst->worker->qp_generation;
    const tick_t now = burst->worker->now;

    if (UNLIKELY(table.live > CACHED_QPS))
        FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_BRIDGE)
            __builtin_prefetch(&table.index[qp_hash(frame->key) & table.index_mask]);
    FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_BRIDGE)
        __builtin_prefetch(frame->qp = qp_table_guess(&table, qp_hash(frame->key)), 1);
    VISIT_FRAMES(frame, kind, burst, VERDICT_BRIDGE, track(burst, frame, kind, generation, now));
}

void qp_track_again(struct worker *worker, struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);
    const struct headers headers = frame_headers(frame);
    struct qp *qp = NULL;

    if (headers.roce) {
        struct qp_key key = qp_key_of(frame_data(frame), &headers, meta->priority, meta->vlan);

        qp = find_or_add(worker, frame, &key);
    }
    frame_set_qp(frame, qp);
    if (!qp)
        return;
    if (qp->generation != worker->qp_generation)
        renew(worker, qp, frame);
    WRITE_ONCE(qp->last_seen, worker->now);
}
