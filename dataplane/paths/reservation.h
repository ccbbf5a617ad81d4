/*
 * Leaves that start long messages at the same moment cannot see each other's choice, and a
 * collision of one round trip is enough for DCQCN to cut both QPs. So such a message first books
 * its two ends: an uplink here, and the last link at the far leaf. Where only one end is free it
 * takes the other from whoever has it, who gets the link that it did not use. That is Konig's way
 * to colour a bipartite graph's edges, and it finds a path of their own for all if there is one.
 *
 * A booking is only advice. It ends with its message, and its QP moves by a fence as any other.
 */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/qp/qp_table.h"

#define MAX_RESERVATIONS 64 /* at once, on one worker */
#define GRANTS_PER_PORT 8

enum reservation_state {
    RESERVATION_DUE, /* a round of asking is to start */
    RESERVATION_ASKING,
    RESERVATION_GRANTED,
};

/* The switch's other workers PEEK at what it holds. */
struct reservation {
    struct qp *qp;
    uint32_t hop_id;
    uint32_t yield_to; /* a hop that it is to take instead, or 0; any worker may set both */
    uint32_t number;   /* of its round */
    uint8_t state;     /* enum reservation_state */
    bool insists;      /* it has given way at this end, and so may take the far one */
    bool holds;        /* its frames wait for the outcome */
    uint64_t bps;
    uint64_t awaited; /* these two have a bit for each member of its route */
    uint64_t roomy;
    tick_t until;
    tick_t patience; /* how much longer it may spend in asking */
    tick_t asked_at;
};

/* What another leaf has booked of one of our ports. Its owner writes this. */
struct reservation_grant {
    tick_t until;
    uint64_t hosts; /* a hash of the pair */
    struct oam_msg request;
    struct flow_hdr flow_hdr;
};

struct reservations {
    uint64_t used; /* a bit for each */
    uint32_t last_number;
    struct reservation each[MAX_RESERVATIONS];
    tick_t granted_until; /* the latest of all */
    struct reservation_grant booked[MAX_PORTS][GRANTS_PER_PORT];
};

struct placement;

/*
 * At the source. Books, or renews, for the rest of the QP's message, and returns the hop to start
 * on: `hop` if that can be had. With `may_hold`, the QP may be left behind a fence.
 */
const struct hop *reservation_make(struct worker *worker, const struct placement *placement,
                                   const struct hop *hop, bool may_hold);
void reservation_end(struct worker *worker, struct qp *qp);
void reservation_rx_echo(struct worker *worker, const struct oam_msg *echo);

/* Asks, and acts on the answers. Returns when it is next due. */
tick_t reservations_serve(struct worker *worker);

/* At the far leaf, on the owner of the port where a request came in. Sends its echo. */
void reservation_rx_request(struct worker *worker, unsigned port, struct oam_msg request,
                            const struct flow_hdr *flow_hdr);

/* The member by whose port a booked message is coming from the envelope's destination, or null. */
const struct hop *reservation_return_hop(const struct worker *worker, const struct route *route,
                                         const struct flow_hdr *flow_hdr);
