/*
 * A burst on its way through the pipeline. It lives on its worker's stack.
 *
 * A stage never frees, queues or sends a frame. It takes a frame out of the later stages by giving
 * it a verdict, and dispatch.c acts on the verdicts at the end, in the order of the frames.
 */
#pragma once

#include "dataplane/state.h"

enum verdict {
    /* The frame goes on to the next stage. */
    VERDICT_ROUTE,
    VERDICT_BRIDGE,
    /* It leaves the pipeline, and is forwarded later. */
    VERDICT_FLOOD,
    VERDICT_WAIT_NEIGHBOR, /* for ARP or ND */
    VERDICT_WAIT_FENCE,    /* while its QP moves */
    /* It ends at this switch. */
    VERDICT_DROP,
    VERDICT_REJECT, /* a drop, for which its source gets an ICMP error */
    VERDICT_PUNT,   /* to control */
    VERDICT_CONSUME_MAC_CONTROL,
    VERDICT_CONSUME_OAM,
    VERDICT_END_OF_BURST, /* of the entry after the last frame */
};

/* What parsing found. */
enum {
    RX_IP = 1 << 0,
    RX_NOT_IP = 1 << 1,
    RX_IPV6 = 1 << 2,
    RX_ROCE = 1 << 3,
    RX_TAGGED = 1 << 4,
    RX_BAD_CHECKSUM = 1 << 5,
    RX_MAYBE_OAM = 1 << 6,
    RX_BAD_IP = 1 << 7, /* with RX_NOT_IP: it may be bridged, but not routed */
};

#define RX_VID_TAGGED 0x1000
#define RX_VID_STALE 0x2000 /* routed into a VLAN, so any tag must be written anew */

/* A frame's verdict, flags and `vid` as one word, on which stages branch. */
typedef uint32_t rx_kind_t;

#define RX_KIND(verdict, flags, vid) ((rx_kind_t)((verdict) | (flags) << 8 | (vid) << 16))
#define RX_KIND_USUAL RX_KIND(VERDICT_ROUTE, RX_IP | RX_ROCE, 0)

static ALWAYS_INLINE enum verdict kind_verdict(rx_kind_t kind)
{
    return kind & UINT8_MAX;
}

/* Whether it has any of those RX_* flags. */
static ALWAYS_INLINE bool kind_has(rx_kind_t kind, unsigned flags)
{
    return kind & RX_KIND(0, flags, 0);
}

static ALWAYS_INLINE unsigned kind_vid(rx_kind_t kind)
{
    return kind >> 16;
}

/* What the stages share about one frame. What outlives the burst is in its struct frame_meta. */
struct rx_frame {
    union {
        rx_kind_t kind;
        struct {
            uint8_t verdict; /* enum verdict */
            uint8_t flags;   /* RX_* */
            uint16_t vid;    /* 0 if it is untagged; else RX_VID_TAGGED and its tag's VLAN ID */
        };
    };
    uint8_t bth;           /* its offset, if it is RoCE */
    uint8_t drop_reason;   /* with VERDICT_DROP, VERDICT_REJECT or RX_BAD_IP */
    uint8_t opcode;        /* 0 unless it is RoCE */
    uint32_t l3_bytes;     /* what an MTU limits */
    uint32_t exceeded_mtu; /* with VERDICT_REJECT for DROP_MTU */
    struct rte_mbuf *mbuf;
    uint8_t *data; /* stale once a tag has been added or removed */
    struct qp_key key;
    struct qp *qp; /* or null */
    union {
        const struct hop *hop;
        const struct route *route; /* while it is in `needs_path` */
    };
};

_Static_assert(offsetof(struct rx_frame, bth) == 4 && offsetof(struct rx_frame, opcode) == 6 &&
                   offsetof(struct rx_frame, l3_bytes) == 8,
               "the parsers write these fields as whole words, which also clears `opcode`");

/* Frames that come from a queue are charged already, and are older than any that still wait. */
enum rx_source {
    RX_FROM_PORT,
    RX_FROM_NEIGH_QUEUE,
    RX_FROM_FENCE,
};

struct rx_burst {
    struct worker *worker;
    const struct tables *tables;
    struct rte_mbuf **mbufs;
    unsigned count;
    unsigned port;
    enum rx_source source;
    uint64_t bytes;             /* as received */
    bool may_route, may_bridge; /* if not, that work is skipped */
    uint32_t needs_route;       /* a bit for each routed frame whose QP has no cached next hop */
    uint32_t needs_path; /* and for each of those whose next hop the path policy is to choose */
    uint32_t exceptions; /* a bit for each frame that has left the pipeline */
    _Alignas(CACHE_LINE) struct rx_frame frames[BURST + 1];
};

/* Leaves `frames` for parsing to fill. */
static inline void rx_burst_init(struct rx_burst *burst, struct worker *worker, unsigned port,
                                 struct rte_mbuf **mbufs, unsigned count, enum rx_source source)
{
    DEBUG_ASSERT(count <= BURST && worker->rxqs[port]);
    burst->worker = worker;
    burst->tables = worker->tables;
    burst->mbufs = mbufs;
    burst->count = count;
    burst->port = port;
    burst->source = source;
    burst->bytes = 0;
    burst->may_route =
        worker->tables->config->ports[port].l3.address_count || worker->tables->config->vlan_count;
    burst->may_bridge = false;
    burst->needs_route = burst->needs_path = burst->exceptions = 0;
    burst->frames[count].kind = RX_KIND(VERDICT_END_OF_BURST, 0, 0);
}

static inline uint32_t rx_frame_bit(const struct rx_burst *burst, const struct rx_frame *frame)
{
    return UINT32_C(1) << (frame - burst->frames);
}

/* Takes a frame out of the pipeline. */
static inline void rx_leave(struct rx_burst *burst, struct rx_frame *frame, enum verdict verdict)
{
    DEBUG_ASSERT(frame->verdict <= VERDICT_BRIDGE && verdict > VERDICT_BRIDGE);
    frame->verdict = verdict;
    burst->exceptions |= rx_frame_bit(burst, frame);
}

static inline void rx_drop(struct rx_burst *burst, struct rx_frame *frame, enum drop_reason reason)
{
    rx_leave(burst, frame, VERDICT_DROP);
    frame->drop_reason = reason;
}

static inline void rx_reject(struct rx_burst *burst, struct rx_frame *frame,
                             enum drop_reason reason)
{
    rx_leave(burst, frame, VERDICT_REJECT);
    frame->drop_reason = reason;
}

static inline void rx_reject_too_long(struct rx_burst *burst, struct rx_frame *frame, uint32_t mtu)
{
    rx_reject(burst, frame, DROP_MTU);
    frame->exceeded_mtu = mtu;
}

/* Moves `*frame` on to the first with a verdict from `low` to `high`. False at the burst's end. */
static ALWAYS_INLINE bool rx_seek(struct rx_frame **frame, enum verdict low, enum verdict high)
{
    for (; RARELY((uint8_t)((*frame)->verdict - low) > (uint8_t)(high - low)); ++*frame)
        if ((*frame)->verdict == VERDICT_END_OF_BURST)
            return false;
    return true;
}

/* Visits the frames whose verdict is from `low` to `high`. */
#define FOR_EACH_FRAME(frame, burst, low, high)                                                    \
    for (struct rx_frame *frame = (burst)->frames; rx_seek(&frame, low, high); frame++)

/*
 * Runs `statement` for each `frame` whose verdict is at most `high`. Like frames share one reading
 * of `its_kind`. The statement is compiled twice, and for RX_KIND_USUAL has no tests of the kind.
 */
#define VISIT_FRAMES(frame, its_kind, burst, high, statement)                                      \
    for (struct rx_frame *frame = (burst)->frames; rx_seek(&(frame), VERDICT_ROUTE, high);) {      \
        if (LIKELY((frame)->kind == RX_KIND_USUAL))                                                \
            VISIT_LIKE_FRAMES(frame, its_kind, RX_KIND_USUAL, statement)                           \
        else                                                                                       \
            VISIT_LIKE_FRAMES(frame, its_kind, (frame)->kind, statement)                           \
    }

#define VISIT_LIKE_FRAMES(frame, its_kind, value, statement)                                       \
    {                                                                                              \
        const rx_kind_t its_kind = (value);                                                        \
        do                                                                                         \
            statement;                                                                             \
        while (LIKELY((++(frame))->kind == (its_kind)));                                           \
    }
