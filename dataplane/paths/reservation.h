/*
 * Path reservations for long messages. Leaves that start long messages at the same moment cannot
 * see each other's choice, and a collision of one round trip is enough for DCQCN to cut both QPs.
 * So such a message first reserves an uplink here, and the last link at the far leaf. If only one
 * of the two is free, it preempts the holder of the other, which gets the link left over. That is
 * Konig's method for colouring a bipartite graph's edges, which finds disjoint paths if they exist.
 *
 * A reservation is advisory. It ends with its message, and its QP moves by a fence as any other
 * does.
 *
 * A reservation belongs to the worker that receives its QP. Other workers read it with READ_ONCE.
 * They may change its `uplink` by compare-and-swap, and its worker then yields. A port's grants
 * belong to the port's owner.
 */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/qp/qp_table.h"

#define MAX_RESERVATIONS 64 /* at once, on one worker */
#define GRANTS_PER_PORT 8

enum reservation_state {
    RESERVATION_DUE, /* a round of requests is to be sent */
    RESERVATION_REQUESTED,
    RESERVATION_GRANTED,
};

/* One QP's reservation, at its source leaf. */
struct reservation {
    struct qp *qp;
    /* The next hop that it counts against, below a serial that differs for each use of the slot. */
    uint64_t uplink;
    uint32_t hop_id;   /* the next hop that it has requested, which differs until it has yielded */
    uint32_t number;   /* of the current round of requests */
    uint8_t state;     /* enum reservation_state */
    bool preempts;     /* the request may displace another at the far leaf */
    bool holds_frames; /* the QP's frames wait in a fence for the grant */
    bool found_none;   /* its last round found no path to try */
    uint64_t bps;
    uint64_t awaited; /* a bit for each route member whose echo is awaited */
    /* A bit for each route member whose last link was granted, or reported free. */
    uint64_t last_link_free;
    tick_t until;
    tick_t wait_budget; /* the time left for further rounds */
    tick_t requested_at;
};

/* Another leaf's reservation of the link into one of our ports. The port's owner writes it. */
struct reservation_grant {
    tick_t until;
    uint64_t hosts; /* a hash of the source and destination */
    struct oam_msg request;
    struct flow_hdr flow_hdr;
};

struct reservations {
    uint64_t used; /* a bit for each reservation in use */
    uint32_t last_number;
    uint32_t made;
    uint32_t swaps;      /* made by this worker */
    uint32_t swaps_seen; /* the sum of the other workers' `swaps`, when last read */
    struct reservation each[MAX_RESERVATIONS];
    tick_t granted_until; /* when the last grant on this worker's ports expires */
    struct reservation_grant grants[MAX_PORTS][GRANTS_PER_PORT];
};

struct placement;

/*
 * At the source leaf: makes or renews a reservation for the rest of the QP's message. Returns the
 * next hop to use meanwhile, which for a new QP is `hop` unless only another uplink has the
 * bandwidth. With `may_hold`, the QP's frames may wait in a fence for the grant.
 */
const struct hop *reservation_make(struct worker *worker, const struct placement *placement,
                                   const struct hop *hop, bool may_hold);
void reservation_end(struct worker *worker, struct qp *qp);
void reservation_rx_echo(struct worker *worker, const struct oam_msg *echo);

/* Yields the uplinks that other workers have taken since the last call. */
void reservations_take_swaps(struct worker *worker);

/* Sends requests, and acts on their echoes. Returns when it is next due. */
tick_t reservations_serve(struct worker *worker);

/* At the far leaf, on the owner of the port where a request came in. Sends its echo. */
void reservation_rx_request(struct worker *worker, unsigned port, struct oam_msg request,
                            const struct flow_hdr *flow_hdr);

/* For a QP of ACKs: the next hop on whose port the reverse direction has a grant, or null. */
const struct hop *reservation_return_hop(const struct worker *worker, const struct route *route,
                                         const struct flow_hdr *flow_hdr);
