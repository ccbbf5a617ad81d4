/* The source leaf's side of path reservations. */
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

#define WAIT_DIVISOR 8          /* a message waits for a grant for at most 1/8 of its duration */
#define ROUND_TIMEOUT_DIVISOR 4 /* and for one round's echoes, at most 1/4 of that */
#define CYCLE_BREAK_ODDS 6

static unsigned slot_of(const struct worker *worker, const struct reservation *reservation)
{
    return (unsigned)(reservation - worker->paths->reservations.each);
}

static uint64_t with_hop(uint64_t uplink, uint32_t hop_id)
{
    return uplink >> 32 << 32 | hop_id;
}

/* Returns the uplink's bandwidth that no worker has reserved, ignoring `without`. */
static uint64_t unreserved_bps(const struct worker *worker, const struct hop *hop,
                               const struct reservation *without)
{
    uint64_t bps = port_bps(&worker->tables->profile->ports[hop->port]);

    for (unsigned i = 0; i < worker->sw->worker_count; i++) {
        const struct reservations *reservations = &worker->sw->workers[i].paths->reservations;

        FOR_EACH_BIT (slot, READ_ONCE(reservations->used)) {
            const struct reservation *each = &reservations->each[slot];

            if (each != without && (uint32_t)READ_ONCE(each->uplink) == hop->id &&
                READ_ONCE(each->until) > worker->now)
                bps = sub_floor(bps, READ_ONCE(each->bps));
        }
    }
    return bps;
}

/* Whether no worker of this switch has a reservation. */
static bool has_no_reservations(const struct worker *worker)
{
    for (unsigned i = 0; i < worker->sw->worker_count; i++)
        if (READ_ONCE(worker->sw->workers[i].paths->reservations.used))
            return false;
    return true;
}

static void start_round(struct worker *worker, struct reservation *reservation, uint32_t hop_id,
                        bool preempts)
{
    assert(hop_id);
    reservation->state = RESERVATION_DUE;
    reservation->hop_id = hop_id;
    WRITE_ONCE(reservation->uplink, with_hop(READ_ONCE(reservation->uplink), hop_id));
    reservation->preempts = preempts;
    worker->fences_at = 0;
}

/* For each reservation whose uplink another has taken, requests the one given in exchange. */
static void yield_uplinks(struct worker *worker)
{
    struct reservations *reservations = &worker->paths->reservations;

    FOR_EACH_BIT (slot, reservations->used) {
        struct reservation *each = &reservations->each[slot];
        uint32_t hop_id = (uint32_t)READ_ONCE(each->uplink);

        if (hop_id != each->hop_id) {
            each->holds_frames = true;
            start_round(worker, each, hop_id, true);
            worker->progress++;
        }
    }
}

void reservations_take_swaps(struct worker *worker)
{
    const struct sw *sw = worker->sw;
    uint32_t swaps = 0;

    for (const struct worker *other = sw->workers; other < sw->workers + sw->worker_count; other++)
        if (other != worker)
            swaps += __atomic_load_n(&other->paths->reservations.swaps, __ATOMIC_ACQUIRE);
    if (swaps != worker->paths->reservations.swaps_seen)
        yield_uplinks(worker);
    worker->paths->reservations.swaps_seen = swaps;
}

/*
 * Returns `wanted` if its uplink has the bandwidth for the QP, or else another that has, or null.
 */
static const struct hop *hop_with_bandwidth(const struct worker *worker,
                                            const struct placement *placement,
                                            const struct hop *wanted)
{
    const struct route *route = placement->route;

    if (unreserved_bps(worker, wanted, NULL) >= placement->ingress_bps)
        return wanted;
    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop =
            route->members[(placement->flow_hash + i) % route->member_count].hop;

        if (!path_state_of(worker->tables, placement->leaf, hop) &&
            unreserved_bps(worker, hop, NULL) >= placement->ingress_bps)
            return hop;
    }
    return NULL;
}

void reservation_end(struct worker *worker, struct qp *qp)
{
    struct reservations *reservations = &worker->paths->reservations;

    if (!qp->path.reservation)
        return;

    const struct reservation *reservation = &reservations->each[qp->path.reservation - 1];
    assert(reservation->qp == qp && reservations->used >> slot_of(worker, reservation) & 1);
    WRITE_ONCE(reservations->used,
               reservations->used & ~(UINT64_C(1) << slot_of(worker, reservation)));
    qp->path.reservation = 0;
    if (reservation->holds_frames)
        fence_resolve(worker, qp, NULL);
}

const struct hop *reservation_make(struct worker *worker, const struct placement *placement,
                                   const struct hop *hop, bool may_hold)
{
    struct reservations *reservations = &worker->paths->reservations;
    struct qp *qp = placement->qp;
    tick_t time = pace_ticks(pace_of(placement->ingress_bps), placement->message_bytes);

    if (qp->path.reservation) {
        struct reservation *reservation = &reservations->each[qp->path.reservation - 1];

        if (reservation->state == RESERVATION_GRANTED &&
            reservation->until < worker->now + time / 2) {
            WRITE_ONCE(reservation->until, worker->now + time);
            WRITE_ONCE(reservation->wait_budget, time / WAIT_DIVISOR);
            start_round(worker, reservation, reservation->hop_id, false);
        }
        return placement->current;
    }

    const struct hop *free_hop = hop_with_bandwidth(worker, placement, hop);
    if (!free_hop || !~reservations->used || !placement->starts_message)
        return hop;

    /*
     * Send without waiting for the grant if no other reservation is active, or if this path was
     * granted last time.
     */
    bool holds_frames = may_hold && !has_no_reservations(worker) &&
                        !(free_hop == placement->current && qp->path.was_granted);
    unsigned slot = (unsigned)__builtin_ctzll(~reservations->used);
    FOR_EACH_BIT (other, reservations->used) /* those never granted must now wait too */
        reservations->each[other].holds_frames |=
            holds_frames && !reservations->each[other].qp->path.was_granted;

    /* Set field by field, since another worker may still be reading the slot's last reservation. */
    struct reservation *reservation = &reservations->each[slot];
    reservation->qp = qp;
    reservation->found_none = false;
    WRITE_ONCE(reservation->uplink, (uint64_t)++reservations->made << 32);
    WRITE_ONCE(reservation->bps, placement->ingress_bps);
    WRITE_ONCE(reservation->until, worker->now + time);
    WRITE_ONCE(reservation->wait_budget, time / WAIT_DIVISOR);
    start_round(worker, reservation, free_hop->id, false);
    WRITE_ONCE(reservations->used, reservations->used | UINT64_C(1) << slot);
    qp->path.reservation = (uint8_t)(slot + 1);
    reservation->holds_frames = holds_frames && fence_await_grant(worker, qp);
    return placement->current ? placement->current : free_hop;
}

void reservation_rx_echo(struct worker *worker, const struct oam_msg *echo)
{
    struct reservations *reservations = &worker->paths->reservations;
    uint32_t slot = echo->subject / MAX_NEXT_HOPS;
    uint64_t bit = UINT64_C(1) << echo->subject % MAX_NEXT_HOPS;

    if (slot >= MAX_RESERVATIONS || !(reservations->used >> slot & 1))
        return;

    struct reservation *reservation = &reservations->each[slot];
    reservations_take_swaps(worker);
    if (reservation->state == RESERVATION_DUE || reservation->number != echo->number)
        return;
    if (reservation->awaited & bit && !echo->congested && !echo->drained)
        reservation->last_link_free |= bit;
    if (!(reservation->awaited & bit) && echo->congested &&
        echo->duration) { /* the far leaf has preempted our grant */
        reservation->holds_frames = true;
        start_round(worker, reservation, reservation->hop_id, false);
    }
    reservation->awaited &= ~bit;
    worker->fences_at = 0;
}

/*
 * Starts a round: requests the chosen path, and asks whether each other path's last link is free. A
 * new round also cancels the grants of earlier rounds.
 */
static void send_requests(struct worker *worker, struct reservation *reservation,
                          const struct route *route)
{
    struct flow_hdr flow_hdr = qp_flow_hdr(reservation->qp);
    const struct far_leaf *leaf = far_leaves_lookup(&worker->paths->leaves, &flow_hdr.destination);

    reservation->state = RESERVATION_REQUESTED;
    reservation->number = ++worker->paths->reservations.last_number;
    reservation->requested_at = worker->now;
    reservation->awaited = reservation->last_link_free = 0;
    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        const struct far_path *far = leaf_path(leaf, hop->id);
        bool wanted = hop->id == reservation->hop_id;
        struct oam_msg request = {.kind = OAM_RESERVATION,
                                  .retrace = true,
                                  .preempts = wanted && reservation->preempts,
                                  .worker = (uint8_t)worker->index,
                                  .origin = worker->sw->identity,
                                  .subject = slot_of(worker, reservation) * MAX_NEXT_HOPS + i,
                                  .number = reservation->number,
                                  .duration =
                                      wanted ? sub_floor(reservation->until, worker->now) : 0,
                                  .mbps = (uint32_t)(reservation->bps / MEGABIT)};

        flow_hdr_set_high_priority(worker, hop->port, &flow_hdr);
        if (!path_state_of(worker->tables, leaf, hop) && !(far && far->loss) &&
            oam_send(worker, hop, &flow_hdr, &request))
            reservation->awaited |= UINT64_C(1) << i;
    }
}

/* Another reservation, and its `uplink` when it was chosen. */
struct partner {
    struct reservation *reservation; /* null for none */
    uint64_t uplink;
};

/* Returns a reservation on `hop` that could swap uplinks with this one. */
static struct partner find_swap(struct worker *worker, const struct reservation *reservation,
                                const struct hop *hop, const struct hop *own)
{
    for (unsigned i = 0; i < worker->sw->worker_count; i++) {
        struct reservations *reservations = &worker->sw->workers[i].paths->reservations;

        FOR_EACH_BIT (slot, READ_ONCE(reservations->used)) {
            struct reservation *each = &reservations->each[slot];
            uint64_t uplink = READ_ONCE(each->uplink);

            if ((uint32_t)uplink == hop->id &&
                unreserved_bps(worker, hop, each) >= reservation->bps &&
                unreserved_bps(worker, own, reservation) >= READ_ONCE(each->bps) &&
                READ_ONCE(each->wait_budget))
                return (struct partner){each, uplink};
        }
    }
    return (struct partner){0};
}

/* Gives the partner another uplink. False if it has moved, or its slot has been used again. */
static bool displace(struct worker *worker, struct partner partner, uint32_t hop_id)
{
    struct reservations *own = &worker->paths->reservations;

    if (!__atomic_compare_exchange_n(&partner.reservation->uplink, &partner.uplink,
                                     with_hop(partner.uplink, hop_id), false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
        return false;
    __atomic_store_n(&own->swaps, own->swaps + 1, __ATOMIC_RELEASE);
    worker->progress++;
    yield_uplinks(worker);
    return true;
}

/*
 * After a refusal, requests a path whose uplink and last link are both free. Failing that, it takes
 * a path whose last link is free, by swapping uplinks with another reservation. False if neither
 * exists.
 */
static bool try_another(struct worker *worker, struct reservation *reservation,
                        const struct route *route, const struct hop *own)
{
    unsigned count = route->member_count, i = (unsigned)random_below(&worker->random, count);

    for (unsigned n = 0; n < 2 * count; n++, i = i + 1 < count ? i + 1 : 0) {
        const struct hop *hop = route->members[i].hop;
        struct partner partner = {0};

        if (!(reservation->last_link_free >> i & 1) ||
            (n < count ? unreserved_bps(worker, hop, reservation) < reservation->bps
                       : !(partner = find_swap(worker, reservation, hop, own)).reservation))
            continue;
        /* Swaps can cycle for ever, so at random keep our uplink and preempt the last link. */
        if (partner.reservation && !random_below(&worker->random, CYCLE_BREAK_ODDS)) {
            reservation->holds_frames = true;
            start_round(worker, reservation, own->id, true);
            return true;
        }
        if (partner.reservation && !displace(worker, partner, own->id))
            continue;
        reservation->holds_frames = true;
        start_round(worker, reservation, hop->id, false);
        return true;
    }
    return false;
}

/*
 * While reservations swap, a far leaf may hold both the old grant and the new for a moment, and so
 * seem full. A round that finds no path to try is therefore repeated once.
 */
static bool try_again(struct worker *worker, struct reservation *reservation,
                      const struct route *route, const struct hop *own)
{
    bool is_repeat = reservation->found_none;

    reservation->found_none = !try_another(worker, reservation, route, own);
    if (!reservation->found_none)
        return true;
    if (is_repeat || reservation->awaited)
        return false;
    start_round(worker, reservation, own->id, false);
    return true;
}

/* Acts on a round's echoes. False if the reservation was refused and cannot try again. */
static bool finish_round(struct worker *worker, struct reservation *reservation,
                         const struct route *route, const struct member *own)
{
    tick_t spent = worker->now - reservation->requested_at;

    assert(reservation->state == RESERVATION_REQUESTED);
    WRITE_ONCE(reservation->wait_budget, sub_floor(reservation->wait_budget, spent));
    STAT_ADD(reservation->until, reservation->holds_frames ? spent : 0);
    if (!(reservation->last_link_free >> (own - route->members) & 1))
        return reservation->wait_budget && try_again(worker, reservation, route, own->hop);
    reservation->state = RESERVATION_GRANTED;
    reservation->holds_frames = reservation->found_none = false;
    reservation->qp->path.was_granted = true;
    fence_resolve(worker, reservation->qp, own->hop);
    return true;
}

static tick_t round_ends_at(const struct reservation *reservation)
{
    tick_t time = sub_floor(reservation->until, reservation->requested_at);

    return reservation->requested_at + time / WAIT_DIVISOR / ROUND_TIMEOUT_DIVISOR;
}

/* Advances one reservation. False if it has expired or failed. */
static bool serve(struct worker *worker, struct reservation *reservation)
{
    assert(reservation->qp->path.reservation == slot_of(worker, reservation) + 1);
    if (reservation->until <= worker->now)
        return false;
    if (reservation->state == RESERVATION_GRANTED)
        return true;

    struct ip_address host = qp_flow_hdr(reservation->qp).destination;
    const struct route *route = fib_lookup(worker->tables->fib, host.version, host.bytes);
    const struct member *own = route ? route_member(route, reservation->hop_id) : NULL;
    if (!own)
        return false;
    if (reservation->state == RESERVATION_REQUESTED &&
        (!reservation->awaited || round_ends_at(reservation) <= worker->now) &&
        !finish_round(worker, reservation, route, own)) {
        reservation->qp->path.was_granted = false;
        return false;
    }
    if (reservation->state == RESERVATION_DUE) {
        if (reservation->holds_frames)
            fence_await_grant(worker, reservation->qp);
        send_requests(worker, reservation, route);
    }
    return true;
}

tick_t reservations_serve(struct worker *worker)
{
    struct reservations *reservations = &worker->paths->reservations;
    tick_t due = TICK_NEVER;

    FOR_EACH_BIT (slot, reservations->used)
        if (!serve(worker, &reservations->each[slot]))
            reservation_end(worker, reservations->each[slot].qp);
    FOR_EACH_BIT (slot, reservations->used) {
        const struct reservation *reservation = &reservations->each[slot];

        due = min_u64(due, reservation->state == RESERVATION_GRANTED ? reservation->until
                           : reservation->state == RESERVATION_DUE   ? worker->now
                                                                     : round_ends_at(reservation));
    }
    return due;
}
