/*
 * In-band OAM between leaves: the messages, and their encoding and sending. An OAM frame carries
 * the addresses of two hosts, so any router forwards it as it does their traffic, and the last
 * rocesw before its destination consumes it. docs/paths.md gives the format. Any worker may call
 * these.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/l3/fib.h"
#include "lib/random.h"

#define OAM_UDP_PORT 47910
#define OAM_MOST_HOPS 63
#define OPCODE_MARKER 0xfe /* in the range that is left to manufacturers */

enum oam_kind {
    OAM_HELLO = 1,      /* which leaf has this host? */
    OAM_PROBE,          /* queues with the data, and so measures its delay */
    OAM_PING,           /* is never paused, and so tells a dead path from a paused one */
    OAM_MARKER,         /* follows a QP's last frame on its path */
    OAM_RESERVATION,    /* is the last link free for this QP? */
    OAM_TOPOLOGY_QUERY, /* from release 0.1.0; answered as by a leaf with no forecasts */
    OAM_KINDS,
};

struct oam_msg {
    uint8_t kind; /* enum oam_kind */
    bool echo;
    bool retrace; /* the echo must leave by the request's ingress port */
    uint8_t worker;
    uint64_t origin;
    uint32_t subject; /* the far leaf copies `subject`, `number` and `sent_at` to the echo */
    uint32_t number;
    union {
        tick_t sent_at;
        tick_t duration; /* of a reservation; 0 asks whether the link is free */
    };
    uint8_t hops;        /* the routers that it has passed, by its TTL */
    bool passed_a_drain; /* a probe or ping has crossed a drained port between the leaves */

    /* Of a reservation. */
    uint32_t mbps;
    uint32_t wanted_mbps; /* what its sender could send, were the receiver no limit */
    uint32_t qp;
    uint8_t dscp;     /* of its data */
    uint16_t ceiling; /* how full the link may become, in LINK_ONE */
    uint8_t steps;    /* evictions that have led to it; also in an echo */
    bool preempts;    /* it may evict others */
    bool announced;
    bool unmarked;     /* its data is not to be marked */
    bool idles;        /* with a duration of 0: its QPs have fallen silent, and may come back */
    bool plans_core;   /* the next switch is to reserve the core's links */
    bool for_core;     /* it comes from that switch */
    bool core_is_full; /* that switch has found no room for it; also in an echo */
    /* In its echo, if `has_loads`. */
    bool has_loads;
    uint8_t path_hops;      /* the request's `hops` */
    uint32_t reserved_mbps; /* by others, on the link */
    uint32_t idle_mbps;     /* that others had there when they fell silent */
    uint32_t limit_mbps; /* its share of the receiver's link, or 0 if that is all that it wants */

    /* Set by the leaf that echoes. The port is the request's ingress port; its counters wrap. */
    bool pausing;   /* that port is sending XOFF */
    bool drained;   /* that port is being drained */
    bool congested; /* marker: the last hop's queue is long. Reservation: refused or preempted */
    uint64_t leaf;
    tick_t received_at; /* by that leaf's clock */
    uint32_t port_bytes;
    uint32_t port_oam_msgs;
    uint32_t port_mbps;
};

/* The header fields by which routers hash and queue a flow. OAM frames copy them from a QP. */
struct flow_hdr {
    struct ip_address source;
    struct ip_address destination;
    uint8_t dscp;
    uint8_t priority;
    uint16_t source_port;
    uint32_t flow_label;
    uint32_t qp;
};

struct worker;

static inline uint64_t host_hash(const struct ip_address *host)
{
    return mix64(load64(host->bytes) + mix64(load64(host->bytes + 8) + host->version));
}

/* Whether a parsed frame has OAM's UDP port, or a marker's opcode. */
static ALWAYS_INLINE bool may_be_oam(const uint8_t *data, const struct headers *headers)
{
    const uint8_t *udp = data + headers->l4;

    if (headers->roce)
        return udp[UDP_BYTES + BTH_OPCODE] == OPCODE_MARKER;
    return headers->has_ports && headers->protocol == PROTOCOL_UDP &&
           load_be16(udp + UDP_DESTINATION) == OAM_UDP_PORT;
}

/* Reads a UDP frame's flow_hdr. The caller sets `priority`. */
struct flow_hdr flow_hdr_of(const uint8_t *data, const struct headers *headers);

/* Sets the DSCP and priority to the highest priority that is never paused on `port`. */
void flow_hdr_set_high_priority(const struct worker *worker, unsigned port,
                                struct flow_hdr *flow_hdr);

/* Decodes an OAM frame. False if it is truncated, malformed, or of another version. */
bool oam_read(const struct rte_mbuf *frame, struct oam_msg *oam, struct flow_hdr *flow_hdr);

/*
 * Enqueues an OAM frame behind the frames that this worker has sent to `hop`. False if the hop is
 * down or its port is not known, or if there is no room.
 */
bool oam_send(struct worker *worker, const struct hop *hop, const struct flow_hdr *flow_hdr,
              const struct oam_msg *oam);

/* As oam_send, in the highest priority that is never paused. */
bool oam_send_urgent(struct worker *worker, const struct hop *hop, struct flow_hdr flow_hdr,
                     const struct oam_msg *oam);

/* Sets `passed_a_drain` in a frame that oam_read has accepted. */
void oam_note_drain(struct rte_mbuf *frame);

/* The bytes on the wire of a probe and its echo together. */
unsigned oam_exchange_bytes(unsigned ip_version);
