/* The source's side of bookings. */
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"

#define PATIENCE_DIVISOR 8 /* a message waits for at most this share of its own time */
#define SILENCE_DIVISOR 4  /* and this share of that for one round's echoes */
#define TURNING_ODDS 6

static unsigned slot_of(const struct worker *worker, const struct reservation *reservation)
{
    return (unsigned)(reservation - worker->paths->reservations.each);
}

/* What is left of an uplink, if `without` had no booking on it. */
static uint64_t room_on(const struct worker *worker, const struct hop *hop,
                        const struct reservation *without)
{
    uint64_t room = port_bps(&worker->tables->profile->ports[hop->port]);

    for (unsigned i = 0; i < worker->sw->worker_count; i++) {
        const struct reservations *reservations = &worker->sw->workers[i].paths->reservations;

        FOR_EACH_BIT (slot, READ_ONCE(reservations->used)) {
            const struct reservation *each = &reservations->each[slot];

            if (each != without && READ_ONCE(each->hop_id) == hop->id &&
                READ_ONCE(each->until) > worker->now)
                room = sub_floor(room, READ_ONCE(each->bps));
        }
    }
    return room;
}

static bool is_alone(const struct worker *worker)
{
    for (unsigned i = 0; i < worker->sw->worker_count; i++)
        if (READ_ONCE(worker->sw->workers[i].paths->reservations.used))
            return false;
    return true;
}

static void start_round(struct worker *worker, struct reservation *reservation, uint32_t hop_id,
                        bool insists)
{
    reservation->state = RESERVATION_DUE;
    WRITE_ONCE(reservation->hop_id, hop_id);
    reservation->insists = insists;
    worker->fences_at = 0;
}

static void yield_if_told(struct worker *worker, struct reservation *reservation)
{
    uint32_t hop_id = READ_ONCE(reservation->yield_to);

    if (!hop_id)
        return;
    WRITE_ONCE(reservation->yield_to, 0);
    reservation->holds = true;
    start_round(worker, reservation, hop_id, true);
}

static const struct hop *roomy_hop(const struct worker *worker, const struct placement *placement,
                                   const struct hop *wanted)
{
    const struct route *route = placement->route;

    if (room_on(worker, wanted, NULL) >= placement->ingress_bps)
        return wanted;
    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop =
            route->members[(placement->flow_hash + i) % route->member_count].hop;

        if (!path_state_of(worker->tables, placement->leaf, hop) &&
            room_on(worker, hop, NULL) >= placement->ingress_bps)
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
    WRITE_ONCE(reservations->used,
               reservations->used & ~(UINT64_C(1) << slot_of(worker, reservation)));
    qp->path.reservation = 0;
    if (reservation->holds)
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

        yield_if_told(worker, reservation);
        if (reservation->state == RESERVATION_GRANTED &&
            reservation->until < worker->now + time / 2) {
            WRITE_ONCE(reservation->until, worker->now + time);
            WRITE_ONCE(reservation->patience, time / PATIENCE_DIVISOR);
            start_round(worker, reservation, READ_ONCE(reservation->hop_id), false);
        }
        return placement->current;
    }

    const struct hop *roomy = roomy_hop(worker, placement, hop);
    if (!roomy || !~reservations->used || !placement->starts_message)
        return hop;

    /* One that is alone here, or has the path on which it was granted before, takes its chance. */
    bool holds =
        may_hold && !is_alone(worker) && !(roomy == placement->current && qp->path.was_granted);
    unsigned slot = (unsigned)__builtin_ctzll(~reservations->used);
    FOR_EACH_BIT (other, reservations->used) /* which is then not alone */
        reservations->each[other].holds |= holds && !reservations->each[other].qp->path.was_granted;

    /* Field by field, since another worker may still be looking at the last booking here. */
    struct reservation *reservation = &reservations->each[slot];
    reservation->qp = qp;
    WRITE_ONCE(reservation->yield_to, 0);
    WRITE_ONCE(reservation->bps, placement->ingress_bps);
    WRITE_ONCE(reservation->until, worker->now + time);
    WRITE_ONCE(reservation->patience, time / PATIENCE_DIVISOR);
    start_round(worker, reservation, roomy->id, false);
    WRITE_ONCE(reservations->used, reservations->used | UINT64_C(1) << slot);
    qp->path.reservation = (uint8_t)(slot + 1);
    reservation->holds = holds && fence_keep(worker, qp);
    return placement->current ? placement->current : roomy;
}

void reservation_rx_echo(struct worker *worker, const struct oam_msg *echo)
{
    struct reservations *reservations = &worker->paths->reservations;
    uint32_t slot = echo->subject / MAX_NEXT_HOPS;
    uint64_t bit = UINT64_C(1) << echo->subject % MAX_NEXT_HOPS;

    if (slot >= MAX_RESERVATIONS || !(reservations->used >> slot & 1))
        return;

    struct reservation *reservation = &reservations->each[slot];
    if (reservation->state == RESERVATION_DUE || reservation->number != echo->number)
        return;
    if (reservation->awaited & bit && !echo->congested && !echo->drained)
        reservation->roomy |= bit;
    if (!(reservation->awaited & bit) && echo->congested &&
        echo->duration) { /* it was taken from us */
        reservation->holds = true;
        start_round(worker, reservation, READ_ONCE(reservation->hop_id), false);
    }
    reservation->awaited &= ~bit;
    worker->fences_at = 0;
}

/* Books the one path, asks after the others, and so gives up any that it had there. */
static void ask(struct worker *worker, struct reservation *reservation, const struct route *route)
{
    struct flow_hdr flow_hdr = qp_flow_hdr(reservation->qp);
    const struct far_leaf *leaf = far_leaves_lookup(&worker->paths->leaves, &flow_hdr.destination);

    reservation->state = RESERVATION_ASKING;
    reservation->number = ++worker->paths->reservations.last_number;
    reservation->asked_at = worker->now;
    reservation->awaited = reservation->roomy = 0;
    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        const struct far_path *far = leaf_path(leaf, hop->id);
        bool wanted = hop->id == READ_ONCE(reservation->hop_id);
        struct oam_msg request = {.kind = OAM_RESERVATION,
                                  .retrace = true,
                                  .insists = wanted && reservation->insists,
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

/* A booking on `hop` that, by changing places with this one, would make room for it; or null. */
static struct reservation *neighbor_on(struct worker *worker, const struct reservation *reservation,
                                       const struct hop *hop, const struct hop *own)
{
    for (unsigned i = 0; i < worker->sw->worker_count; i++) {
        struct reservations *reservations = &worker->sw->workers[i].paths->reservations;

        FOR_EACH_BIT (slot, READ_ONCE(reservations->used)) {
            struct reservation *each = &reservations->each[slot];

            if (READ_ONCE(each->hop_id) == hop->id &&
                room_on(worker, hop, each) >= reservation->bps &&
                room_on(worker, own, reservation) >= READ_ONCE(each->bps) &&
                READ_ONCE(each->patience))
                return each;
        }
    }
    return NULL;
}

/* After a refusal: a path with both ends free, or else one whose far end is. False if none is. */
static bool try_another(struct worker *worker, struct reservation *reservation,
                        const struct route *route, const struct hop *own)
{
    unsigned count = route->member_count, i = (unsigned)random_below(&worker->random, count);

    for (unsigned n = 0; n < 2 * count; n++, i = i + 1 < count ? i + 1 : 0) {
        const struct hop *hop = route->members[i].hop;
        struct reservation *neighbor = NULL;

        if (!(reservation->roomy >> i & 1) ||
            (n < count ? room_on(worker, hop, reservation) < reservation->bps
                       : !(neighbor = neighbor_on(worker, reservation, hop, own))))
            continue;
        /* Two conflicts can follow each other round a cycle for ever, unless one turns back. */
        if (neighbor && !random_below(&worker->random, TURNING_ODDS)) {
            reservation->holds = true;
            start_round(worker, reservation, own->id, true);
            return true;
        }
        if (neighbor) {
            WRITE_ONCE(neighbor->hop_id, own->id);
            WRITE_ONCE(neighbor->yield_to, own->id);
        }
        reservation->holds = true;
        start_round(worker, reservation, hop->id, false);
        return true;
    }
    return false;
}

static bool conclude(struct worker *worker, struct reservation *reservation,
                     const struct route *route, const struct member *own)
{
    tick_t spent = worker->now - reservation->asked_at;

    WRITE_ONCE(reservation->patience, sub_floor(reservation->patience, spent));
    STAT_ADD(reservation->until, reservation->holds ? spent : 0);
    if (!(reservation->roomy >> (own - route->members) & 1))
        return reservation->patience && try_another(worker, reservation, route, own->hop);
    reservation->state = RESERVATION_GRANTED;
    reservation->holds = false;
    reservation->qp->path.was_granted = true;
    fence_resolve(worker, reservation->qp, own->hop);
    return true;
}

static tick_t round_ends_at(const struct reservation *reservation)
{
    tick_t time = sub_floor(reservation->until, reservation->asked_at);

    return reservation->asked_at + time / PATIENCE_DIVISOR / SILENCE_DIVISOR;
}

/* False if the booking is over. */
static bool serve(struct worker *worker, struct reservation *reservation)
{
    if (reservation->until <= worker->now)
        return false;
    yield_if_told(worker, reservation);
    if (reservation->state == RESERVATION_GRANTED)
        return true;

    struct ip_address host = qp_flow_hdr(reservation->qp).destination;
    const struct route *route = fib_lookup(worker->tables->fib, host.version, host.bytes);
    const struct member *own = route ? route_member(route, READ_ONCE(reservation->hop_id)) : NULL;
    if (!own)
        return false;
    if (reservation->state == RESERVATION_ASKING &&
        (!reservation->awaited || round_ends_at(reservation) <= worker->now) &&
        !conclude(worker, reservation, route, own)) {
        reservation->qp->path.was_granted = false;
        return false;
    }
    if (reservation->state == RESERVATION_DUE) {
        if (reservation->holds)
            fence_keep(worker, reservation->qp);
        ask(worker, reservation, route);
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

        due = min_u64(due, READ_ONCE(reservation->yield_to)            ? worker->now
                           : reservation->state == RESERVATION_GRANTED ? reservation->until
                           : reservation->state == RESERVATION_DUE     ? worker->now
                                                                   : round_ends_at(reservation));
    }
    return due;
}
