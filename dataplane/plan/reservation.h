/*
 * The path plan is the set of reservations that the switches have granted one another. A leaf
 * reserves an uplink and the far leaf's downlink for each QP that sends much, at that QP's rate and
 * for as long as it sends. Announced transfers are reserved in the same way, ahead of time. On
 * three tiers the next switch then does the same for the core's links.
 *
 * Where no path is free at both ends, a reservation takes one that is free at one end, and evicts
 * the holder of the other, which does likewise. That is Konig's method for colouring a bipartite
 * graph's edges. A QP first asks for the path that it has, so demand that repeats keeps its plan.
 *
 * Reservations are advisory: QPs read them at their reviews, and move by fences.
 *
 * The switch has one table of them, which only worker PLAN_WORKER writes. Other workers send it
 * their demand by a ring. Any thread may call the functions that take a const table.
 */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/state.h"

#define PLAN_WORKER 0
#define MAX_RESERVATIONS 2048
#define SCAN_TICKS_EACH (20 * TICKS_PER_NS)
#define RESERVATION_BUCKETS 2048

#define LINK_ONE 1024                        /* a whole link */
#define LINK_FULL (LINK_ONE + LINK_ONE / 32) /* rates are estimates, so this much still fits */
#define LINK_ANY UINT16_MAX

#define OVERSUBSCRIBED TICK_NEVER /* in place of the time at which an overload began */

enum link_side {
    SIDE_EGRESS,
    SIDE_INGRESS,
    LINK_SIDES,
};

enum reservation_role {
    RESERVATION_SOURCE,  /* for a QP from one of our hosts */
    RESERVATION_TRANSIT, /* for a leaf's reservation that passes through us */
    RESERVATION_GRANT,   /* of one of our links, to another switch */
};

/* Of a reservation for which this switch sends requests. */
enum request_state {
    REQUEST_NONE,
    REQUEST_DUE,
    REQUEST_SENT,
    REQUEST_GRANTED,
    REQUEST_UNANSWERED,
};

/* One link, as a reservation would find it. All are in LINK_ONE. */
struct link_use {
    uint16_t others;
    uint16_t own;
    uint16_t idle; /* that others had when they fell silent, and will ask for first */
};

/* What a switch knows while it looks for a path. Masks have a bit for each member of the route. */
struct path_search {
    uint8_t state;  /* enum request_state */
    uint8_t steps;  /* evictions and refusals that have led to this search */
    uint8_t misses; /* rounds in a row with no answer */
    uint8_t rechecks;
    bool lost_uplink; /* it was evicted here, and not at the far end */
    bool surveys;     /* the round asks about every path */
    bool preempts;
    bool is_granted;
    bool idles;       /* for the request that ends it */
    bool avoids_core; /* its path is known to have none */
    uint16_t ceiling; /* the use to which the far link may be filled */
    uint32_t number;  /* of the round */
    uint32_t preferred_hop_id;
    uint32_t lost_hop_id; /* from which it was last evicted, or refused */
    uint32_t told_mbps;
    uint32_t limit_mbps; /* what the receiving host can take, or 0 */
    uint64_t avoided, awaited, answered;
    tick_t sent_at, due, recheck_at;
    tick_t evicted_at; /* last, at the far end */
    tick_t round_trip;
    struct link_use far[MAX_NEXT_HOPS];
};

struct reservation {
    /* Any thread may read these, with READ_ONCE. */
    uint64_t addresses; /* from address_pair */
    uint32_t qp;        /* or 0 for all QPs between the two hosts */
    uint16_t next;      /* in its bucket: 1 + an index, or 0 */
    uint8_t side;       /* enum link_side */
    uint8_t role;       /* enum reservation_role */
    tick_t until;       /* 0 once it has ended. The entry then only remembers the path */
    tick_t ended_at;
    tick_t split_until; /* of a pair: its QPs have reservations of their own until then */
    tick_t hold_until;  /* its QPs' frames wait for a grant, at most until then */
    uint32_t hop_id;    /* for its QPs to take, or 0 */
    uint32_t
        announced_hop_id; /* its last grant while announced, or 0; it outlasts the reservation */
    uint32_t mbps;
    uint32_t link_hop_id; /* the next hop on `port`, which may not have been granted yet */
    uint16_t port;        /* whose link it counts against, or NO_PORT */
    bool is_announced;
    bool is_unmarked; /* as the pair_entry at its source; it outlasts the reservation */
    bool is_unanswered;

    /* Only PLAN_WORKER reads the rest. */
    uint16_t host_port; /* of the host at this end, whose link it shares with others; or NO_PORT */
    uint32_t wanted_mbps; /* before that sharing */
    uint16_t idle_port;   /* that it had when its QPs fell silent, or NO_PORT */

    uint32_t last_qp; /* of a pair: the last that was reported */
    bool has_several_qps;
    tick_t paused_ticks; /* reservation_paused_ticks, when `until` was set */
    tick_t lease;
    tick_t started_at;
    tick_t grace; /* by which `until` is put off once, if nothing renews it */
    struct flow_hdr flow_hdr;
    struct oam_msg request; /* the latest from another switch */
    uint16_t request_port;  /* by which that came, or the host's demand */
    struct path_search search;
};

struct reservations {
    uint64_t active[MAX_RESERVATIONS / 64];
    uint16_t buckets[RESERVATION_BUCKETS];
    uint32_t touched, reused; /* entries ever used; and where to look next for one that has ended */
    uint32_t aged;            /* where to look next for an old `idle_port` */
    uint32_t requesters;      /* active ones that are not grants */
    uint32_t active_count;
    tick_t scanned_at;
    uint32_t last_number;
    uint32_t changes;         /* counts whatever may end a QP's wait */
    uint64_t announced_moves; /* grants of another path to an announced transfer */
    uint64_t link_mbps[LINK_SIDES][NO_PORT + 1]; /* the last is of those that have no link now */
    uint64_t idle_mbps[LINK_SIDES][NO_PORT + 1]; /* of entries that have an `idle_port` */
    uint64_t host_mbps[LINK_SIDES][MAX_PORTS];   /* wanted from a host, and to one */
    tick_t overloaded_at[MAX_PORTS]; /* since when an egress link has had too much reserved, or 0 */
    struct reservation each[MAX_RESERVATIONS];
};

#define FOR_EACH_RESERVATION(each, table)                                                          \
    for (struct reservation *each = reservation_after(table, NULL); each;                          \
         each = reservation_after(table, each))

/* The next that is active, or null. */
struct reservation *reservation_after(const struct reservations *table,
                                      const struct reservation *last);

/* Finds an entry, which may have ended. With ANY_QP, finds one of the pair that has a link. */
#define ANY_QP UINT32_MAX
struct reservation *reservation_find(const struct reservations *table, enum link_side side,
                                     uint64_t addresses, uint32_t qp);

/* The active reservation that a QP follows: its hosts', or else its own. Or null. */
const struct reservation *reservation_of_qp(const struct reservations *table, const struct qp *qp);

/* The pair's `announced_hop_id`, unless its reservation ended before `since`; or 0. */
uint32_t reservation_announced_hop(const struct reservations *table, uint64_t addresses,
                                   tick_t since);

/* Finds or makes the entry for `flow_hdr`. Null if the table is full. */
struct reservation *reservation_get(struct worker *worker, enum link_side side,
                                    const struct flow_hdr *flow_hdr);

/* Starts or extends it. */
void reservation_keep(struct worker *worker, struct reservation *reservation,
                      enum reservation_role role, tick_t until);
void reservation_remove(struct worker *worker, struct reservation *reservation);

/* Removes it, and remembers its link, which others then take only if they must. */
void reservation_idle(struct worker *worker, struct reservation *reservation);
void reservation_forget_link(struct reservations *table, struct reservation *reservation);

/* Looks at a few entries, and forgets the links of those that have been silent for too long. */
void reservations_age(struct worker *worker);

void reservation_set_link(struct worker *worker, struct reservation *reservation, unsigned port);
void reservation_set_rate(struct worker *worker, struct reservation *reservation, uint32_t mbps);

/* Gives it its share of a host's link, and lowers the others' shares. `host_port` may be NO_PORT.
 */
void reservation_share_host(struct worker *worker, struct reservation *reservation,
                            unsigned host_port, uint32_t wanted_mbps);
uint32_t reservation_host_share(const struct worker *worker, const struct reservation *reservation);

/* Tells its QPs which next hop to take, or 0, and how long to wait for one. */
void reservation_publish(struct worker *worker, struct reservation *reservation, uint32_t hop_id,
                         tick_t hold_until);

struct link_use link_use_of(uint64_t others_mbps, uint32_t own_mbps, uint64_t idle_mbps,
                            uint32_t link_mbps);
struct link_use reservation_link_use(const struct worker *worker,
                                     const struct reservation *reservation, unsigned port);

static inline unsigned link_total(struct link_use use)
{
    return (unsigned)use.others + use.own;
}

/*
 * Lists others on the port, each no faster than `reservation`, whose eviction would leave the link
 * within `ceiling` with it. Returns how many, or -1 if they are too few.
 */
#define MAX_EVICTIONS 64
int reservation_victims(struct worker *worker, const struct reservation *reservation, unsigned port,
                        unsigned ceiling, struct reservation *victims[MAX_EVICTIONS]);

/* If the egress link is overloaded, that is for want of room, and no move will end it. */
void reservations_note_oversubscription(struct worker *worker, unsigned port);

/* For how long this switch has paused its host in all. */
tick_t reservation_paused_ticks(const struct worker *worker, const struct reservation *reservation);

/* The least silence that ends the reservation of a QP from this port. Other times scale with it. */
tick_t reservation_linger(const struct tables *tables, unsigned port);

/* Has the table scanned at `due`; or later, so that scans take a small share of the worker's time.
 */
static inline void reservations_schedule(struct worker *worker, tick_t due)
{
    const struct reservations *table = worker->sw->reservations;

    worker->plan_at = min_u64(
        worker->plan_at, max_u64(due, table->scanned_at + table->active_count * SCAN_TICKS_EACH));
}

static inline uint32_t link_speed_mbps(const struct tables *tables, unsigned port)
{
    return (uint32_t)div_round_up(port_bps(&tables->profile->ports[port]), MEGABIT);
}
