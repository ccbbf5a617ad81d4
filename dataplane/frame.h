/*
 * A frame is an rte_mbuf. The switch uses only buf_addr, data_off, data_len and pkt_len, and keeps
 * its metadata in the hash and dynamic fields (and in two more while a frame is traced or delayed).
 * So frames on a virtual clock need no EAL, and may leave out their payload (data_len below
 * pkt_len). Adding a VLAN tag needs four bytes of room before the data, and padding needs
 * FRAME_MIN_ROOM_BYTES from its start.
 *
 * A frame belongs to one worker at a time, and changes worker only on a handoff ring.
 */
#pragma once

#include <stdbool.h>

#include <rte_mbuf_core.h>

#include "lib/net/address.h"
#include "lib/net/headers.h"

/* The most frames in one call, in either direction. A burst's frames fit a 32-bit mask. */
#define BURST 32

/* Ethernet's shortest frame, after a tag has been removed from its front. */
#define FRAME_MIN_ROOM_BYTES (ETH_MIN_FRAME_BYTES + VLAN_TAG_BYTES)

/* The `group` of a PFC or OAM frame that ends at this switch. It is not charged to the buffer. */
#define CONTROL_GROUP 0xff

/* The first six fields keep this order, for pg_id_of and queue_id_of. */
struct __attribute__((may_alias)) frame_meta {
    struct rte_mbuf *next; /* in a list of frames that wait */
    uint8_t reader;        /* the worker that received it */
    uint8_t ingress;
    uint8_t group; /* the priority group that it is charged to */
    bool lossless; /* no egress limit applies to it */
    uint8_t priority;
    uint8_t egress;
    uint8_t l3;         /* as in struct headers */
    uint8_t ip_version; /* as in struct headers */
    uint16_t cells;
    uint16_t vlan;    /* 0 unless it came from a VLAN or is going into one */
    bool routed;      /* into `vlan` */
    bool ecn_checked; /* the marking policy has seen it, and the device then refused it */
};

/* The end of dynfield1, which the daemon registers with DPDK. Drivers need the start. */
#define FRAME_META_OFFSET (sizeof(struct rte_mbuf) - sizeof(struct frame_meta))
_Static_assert(FRAME_META_OFFSET >= offsetof(struct rte_mbuf, dynfield1), "the metadata must fit");

static inline struct frame_meta *meta_of(struct rte_mbuf *frame)
{
    return (struct frame_meta *)((char *)frame + FRAME_META_OFFSET);
}

/* Fetches both lines of an mbuf that another core has written, so that one trip serves to write. */
static inline void frame_claim(const struct rte_mbuf *frame)
{
    __asm__ volatile("prefetchw (%0); prefetchw 64(%0)" : : "r"(frame));
}

/* The reader, port and priority group that a frame is charged to, as one word. */
static inline uint32_t pg_id_of(const struct frame_meta *meta)
{
    return load32(&meta->reader);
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

/* Parses the frame again. If it is malformed, `roce` and `has_ports` are false. */
struct headers frame_headers(const struct rte_mbuf *frame);

/* Fills a frame that is below Ethernet's minimum with zeros. A virtual device would not. */
void frame_pad(struct rte_mbuf *frame);

/* The destination address of an IP frame whose metadata is set. */
static inline const uint8_t *frame_destination_bytes(struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);

    return frame_data(frame) + meta->l3 +
           (meta->ip_version == 4 ? IPV4_DESTINATION : IPV6_DESTINATION);
}

static inline struct ip_address frame_destination(struct rte_mbuf *frame)
{
    return ip_from(meta_of(frame)->ip_version, frame_destination_bytes(frame));
}
