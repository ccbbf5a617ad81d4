/*
 * A frame is an rte_mbuf, of which the switch uses only buf_addr, data_off, data_len and pkt_len,
 * and the hash and dynamic fields for its own notes (and two more while it is traced or delayed).
 * So a virtual clock's frames need no EAL, and may leave out their payload (data_len below
 * pkt_len). A VLAN tag needs four bytes before the data.
 */
#pragma once

#include <stdbool.h>

#include <rte_mbuf_core.h>

#include "lib/net/headers.h"

/* The most frames in one call, in either direction. A burst's frames fit a 32-bit mask. */
#define BURST 32

/* Values of `egress` that are not ports. */
#define EGRESS_FLOOD 0xffff
#define EGRESS_UNPLACED 0xfffe /* until the path policy has seen the burst */
#define EGRESS_HELD 0xfffd     /* it is to wait for a neighbour */
#define EGRESS_FENCED 0xfffc   /* it is to wait while its QP moves */
#define EGRESS_MARKER 0xfffb   /* a marker that ends here, once the frames before it are queued */

/* The `group` of a PFC frame or a signal that ends here, which are charged to nobody. */
#define CONTROL_GROUP 0xff

struct __attribute__((may_alias)) frame_meta {
    struct rte_mbuf *next; /* in its queue */
    uint16_t egress;
    uint16_t cells;
    uint16_t vlan; /* while it is bridged */
    bool routed;
    bool lossless;
    bool ecn_checked; /* the marking policy has seen it, and the device then refused it */
    /* Who was charged for it. */
    uint8_t reader;
    uint8_t ingress;
    uint8_t group;
    uint8_t priority;
    uint8_t l3;         /* as in struct headers */
    uint8_t ip_version; /* likewise */
};

/* The end of dynfield1, which the daemon registers with DPDK. Drivers need the start. */
#define FRAME_META_OFFSET (sizeof(struct rte_mbuf) - sizeof(struct frame_meta))
_Static_assert(FRAME_META_OFFSET >= offsetof(struct rte_mbuf, dynfield1), "the notes must fit");

static inline struct frame_meta *meta_of(struct rte_mbuf *frame)
{
    return (struct frame_meta *)((char *)frame + FRAME_META_OFFSET);
}

/* The frame's entry in the QP table, or null. It takes the place of the RSS hash. */
static inline struct qp *frame_qp(const struct rte_mbuf *frame)
{
    struct qp *qp;

    memcpy(&qp, &frame->hash, sizeof(frame->hash));
    return qp;
}

static inline void frame_set_qp(struct rte_mbuf *frame, struct qp *qp)
{
    _Static_assert(sizeof(frame->hash) == sizeof(void *), "the hash must hold a pointer");
    memcpy(&frame->hash, &qp, sizeof(frame->hash));
}

static inline uint8_t *frame_data(const struct rte_mbuf *frame)
{
    return (uint8_t *)frame->buf_addr + frame->data_off;
}
