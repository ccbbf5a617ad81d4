/* Keeps a worker's QP table: counts each RoCE frame, and ages entries out. */
#pragma once

#include "dataplane/state.h"

/* For a QP that is not in the table. Null if the table is full. */
struct qp *qp_track_new(struct worker *worker, struct qp_key key, const uint8_t *ipv6,
                        uint32_t hash);

/* For an entry that has not been used since `qp_generation` changed. */
void qp_track_renew(struct worker *worker, struct qp *qp, unsigned port, unsigned opcode,
                    unsigned traffic_class);

/* Counts a frame that may be a CNP or a NAK. */
void qp_track_feedback(struct worker *worker, struct qp *qp, const uint8_t *bth);

/* Looks at a few entries, and sets `sweep_at` to when the next are due. */
void qp_track_sweep(struct worker *worker);

/* What finds a frame's QP. */
struct qp_lookup {
    struct qp_key key;
    uint32_t hash;
};

static ALWAYS_INLINE struct qp_lookup
qp_lookup_of(const uint8_t *data, const struct headers *headers, unsigned priority, unsigned vlan)
{
    uint32_t number = load_be32(data + headers->l4 + UDP_BYTES + BTH_QP_WORD) & BTH_24_BITS;
    struct qp_key key = {address_pair(data + headers->l3, headers->ip_version),
                         qp_key_rest(number, priority, headers->ip_version, vlan)};

    return (struct qp_lookup){key, qp_hash(key)};
}

/* A RoCE frame's QP, which is made if it is new; or null. */
static ALWAYS_INLINE struct qp *qp_track_find(struct worker *worker, unsigned port,
                                              const uint8_t *data, const struct headers *headers,
                                              struct qp_lookup probe)
{
    const uint8_t *bth = data + headers->l4 + UDP_BYTES;
    const uint8_t *ipv6 = headers->ip_version == 6 ? data + headers->l3 + IPV6_SOURCE : NULL;
    struct qp *qp = qp_table_find(&worker->qps, probe.key, ipv6, probe.hash);

    if (UNLIKELY(!qp)) {
        qp = qp_track_new(worker, probe.key, ipv6, probe.hash);
        if (!qp)
            return NULL;
    }
    if (UNLIKELY(qp->generation != worker->qp_generation))
        qp_track_renew(worker, qp, port, bth[BTH_OPCODE], headers->traffic_class);
    WRITE_ONCE(qp->last_seen, worker->now);
    return qp;
}

static ALWAYS_INLINE void qp_track_count(struct qp *qp, uint32_t length)
{
    STAT_ADD(qp->frames, 1);
    STAT_ADD(qp->bytes, length);
}

/* One test lets through the ACKs and the CNP, and none of the opcodes that carry bulk data. */
static ALWAYS_INLINE bool bth_may_be_feedback(const uint8_t *bth)
{
    return bth[BTH_OPCODE] >= OPCODE_RC_ACK;
}

/* Counts a RoCE frame, and returns its QP or null. */
static ALWAYS_INLINE struct qp *qp_track_frame(struct worker *worker, unsigned port,
                                               const uint8_t *data, uint32_t length,
                                               const struct headers *headers,
                                               struct qp_lookup probe)
{
    const uint8_t *bth = data + headers->l4 + UDP_BYTES;
    struct qp *qp = qp_track_find(worker, port, data, headers, probe);

    if (UNLIKELY(!qp))
        return NULL;
    qp_track_count(qp, length);
    if (UNLIKELY(bth_may_be_feedback(bth)))
        qp_track_feedback(worker, qp, bth);
    return qp;
}
