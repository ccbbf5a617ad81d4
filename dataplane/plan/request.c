#include "dataplane/plan/request.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/plan/choose.h"

#define MOST_STEPS 200
#define MOST_SMALL_STEPS 16
#define MOST_DOUBLINGS 8
#define LEASE_ROUND_TRIPS 8
#define LEAST_LAP_ROUND_TRIPS 8
#define MOST_REFUSALS 3 /* on oversubscribed links, where others may be asking for the same */
#define HOLD_LINGERS 2
#define CORE_HOPS 3 /* routers between two leaves, if one is a core switch */

static const struct route *route_of(const struct worker *worker,
                                    const struct reservation *reservation)
{
    const struct ip_address *host = &reservation->flow_hdr.destination;
    const struct route *route = fib_lookup(worker->tables->fib, host->version, host->bytes);

    return route && route->kind == ROUTE_GATEWAY ? route : NULL;
}

static tick_t linger_of(const struct worker *worker, const struct reservation *reservation)
{
    return reservation_linger(worker->tables, reservation->request_port);
}

tick_t request_hold_limit(const struct worker *worker, const struct reservation *reservation)
{
    return HOLD_LINGERS * linger_of(worker, reservation);
}

static tick_t lease_of(const struct reservation *reservation)
{
    return reservation->lease + LEASE_ROUND_TRIPS * reservation->search.round_trip;
}

static void set_state(struct worker *worker, struct reservation *reservation,
                      enum request_state state, tick_t due)
{
    reservation->search.state = (uint8_t)state;
    reservation->search.due = due;
    reservations_schedule(worker, due);
}

/* Gives up its path. Its QPs wait for another, unless every path is known to be shared. */
static void lose_path(struct worker *worker, struct reservation *reservation, bool holds)
{
    const tick_t until = reservation->hold_until
                             ? reservation->hold_until
                             : worker->now + request_hold_limit(worker, reservation);

    reservation->search.is_granted = false;
    reservation_set_link(worker, reservation, NO_PORT);
    reservation_publish(worker, reservation, 0, holds ? until : 0);
}

static void evict(struct worker *worker, struct reservation *reservation, unsigned steps, bool here)
{
    lose_path(worker, reservation, reservation->search.ceiling == LINK_FULL);
    STAT_ADD(worker->counters.deviations, reservation->is_announced);
    reservation->search.steps = (uint8_t)min_u64(steps + 1, MOST_STEPS);
    reservation->search.lost_uplink = here;
    reservation->search.lost_hop_id = reservation->link_hop_id;
    set_state(worker, reservation, REQUEST_DUE, worker->now);
}

static bool send_request(struct worker *worker, const struct reservation *reservation,
                         const struct route *route, unsigned member, tick_t duration, bool preempts)
{
    const struct path_search *search = &reservation->search;
    const struct hop *hop = route->members[member].hop;
    const size_t slot = (size_t)(reservation - worker->sw->reservations->each);
    const struct oam_msg request = {
        .kind = OAM_RESERVATION,
        .retrace = true,
        .preempts = preempts,
        .worker = PLAN_WORKER,
        .origin = worker->sw->identity,
        .subject = (uint32_t)slot * MAX_NEXT_HOPS + member,
        .number = search->number,
        .duration = duration,
        .mbps = reservation->mbps,
        .wanted_mbps = reservation_host_share(worker, reservation),
        .qp = reservation->qp,
        .dscp = reservation->flow_hdr.dscp,
        .ceiling = search->ceiling,
        .steps = search->steps,
        .announced = reservation->is_announced,
        .unmarked = reservation->is_unmarked,
        .idles = search->idles,
        .for_core = reservation->role == RESERVATION_TRANSIT,
        /* The next switch plans the core once the leaves have agreed, or are likely to. */
        .plans_core = reservation->role == RESERVATION_SOURCE && !search->avoids_core &&
                      (search->is_granted || !search->steps)};

    return oam_send_urgent(worker, hop, reservation->flow_hdr, &request);
}

/* Asks for the link that it has, if any. A round also cancels the grants of earlier rounds. */
static void send_round(struct worker *worker, struct reservation *reservation,
                       const struct route *route, bool surveys, bool preempts)
{
    struct path_search *search = &reservation->search;

    search->number = ++worker->sw->reservations->last_number;
    search->surveys = surveys;
    search->preempts = preempts;
    search->sent_at = worker->now;
    search->told_mbps = reservation->mbps;
    search->awaited = search->answered = 0;
    FOR_EACH_BIT (i, usable_paths(worker, reservation, route)) {
        const bool is_wanted =
            reservation->port != NO_PORT && route->members[i].hop->id == reservation->link_hop_id;

        if ((is_wanted || surveys) &&
            send_request(worker, reservation, route, (unsigned)i,
                         is_wanted ? lease_of(reservation) : 0, is_wanted && preempts))
            search->awaited |= UINT64_C(1) << i;
    }
    set_state(worker, reservation, REQUEST_SENT,
              worker->now + ((linger_of(worker, reservation) + 2 * search->round_trip)
                             << min_u64(search->misses, MOST_DOUBLINGS)));
}

static bool is_oversubscribed(const struct path_choice *choice)
{
    return choice->near_ceiling > LINK_FULL || choice->far_ceiling > LINK_FULL;
}

static void take_choice(struct worker *worker, struct reservation *reservation,
                        const struct path_choice *choice, bool evicts)
{
    struct reservation *victims[MAX_EVICTIONS];
    int count =
        evicts && choice->evicts_near
            ? reservation_victims(worker, reservation, choice->port, choice->near_ceiling, victims)
            : 0;

    for (int i = 0; i < count; i++)
        if (victims[i]->search.state != REQUEST_NONE)
            evict(worker, victims[i], reservation->search.steps, true);
    if (choice->hop->id != reservation->search.preferred_hop_id || count > 0)
        lose_path(worker, reservation,
                  !is_oversubscribed(choice) && (evicts || !choice->evicts_far));
    reservation->search.ceiling =
        !evicts && (choice->evicts_far ||
                    (is_oversubscribed(choice) && reservation->search.steps >= MOST_REFUSALS))
            ? LINK_ANY
            : choice->far_ceiling;
    WRITE_ONCE(reservation->link_hop_id, choice->hop->id);
    reservation_set_link(worker, reservation, choice->port);
    if (choice->near_ceiling > LINK_FULL)
        reservations_note_oversubscription(worker, choice->port);
}

/* A small one costs little where it does not fit. */
static unsigned most_steps(const struct worker *worker, const struct reservation *reservation,
                           const struct path_choice *choice)
{
    return reservation_link_use(worker, reservation, choice->port).own > LINK_ONE / 3
               ? MOST_STEPS
               : MOST_SMALL_STEPS;
}

/* Asks for a path that is free here, knowing nothing of the far links. */
static void ask_blind(struct worker *worker, struct reservation *reservation,
                      const struct route *route)
{
    const struct path_search *search = &reservation->search;
    const struct path_choice choice =
        search->steps && !search->lost_uplink
            ? (struct path_choice){0}
            : choose_path(worker, reservation, route, false, CHOOSE_FREE);
    const bool was_granted = search->is_granted;

    if (choice.hop)
        take_choice(worker, reservation, &choice, false);
    else
        lose_path(worker, reservation, search->ceiling == LINK_FULL);
    send_round(worker, reservation, route,
               !choice.hop || search->steps || search->misses || was_granted != search->is_granted,
               search->lost_uplink && choice.free_count == 1 && !is_oversubscribed(&choice) &&
                   search->steps < most_steps(worker, reservation, &choice));
}

bool request_is_overloaded(const struct worker *worker, const struct reservation *reservation)
{
    return reservation->search.ceiling > LINK_FULL ||
           link_total(reservation_link_use(worker, reservation, reservation->port)) > LINK_FULL;
}

static bool has_usable_path(const struct worker *worker, const struct reservation *reservation,
                            const struct route *route)
{
    const struct member *member = route_member(route, reservation->link_hop_id);

    return member && usable_paths(worker, reservation, route) >> (member - route->members) & 1;
}

static bool wants_recheck(const struct worker *worker, const struct reservation *reservation)
{
    return request_is_overloaded(worker, reservation) ||
           reservation->search.preferred_hop_id != reservation->link_hop_id;
}

/* The least. A smaller one has less to gain. */
static tick_t recheck_interval(const struct worker *worker, const struct reservation *reservation)
{
    return linger_of(worker, reservation) / 2 * LINK_ONE /
           min_u64(reservation_link_use(worker, reservation, reservation->port).own, LINK_ONE);
}

static void await_renewal(struct worker *worker, struct reservation *reservation)
{
    const struct path_search *search = &reservation->search;
    tick_t due = search->sent_at + lease_of(reservation) / 2;

    if (wants_recheck(worker, reservation))
        due = min_u64(due, search->recheck_at);
    if (4 * (uint64_t)reservation->mbps > 5 * (uint64_t)search->told_mbps ||
        3 * (uint64_t)reservation->mbps < 2 * (uint64_t)search->told_mbps)
        due = min_u64(due, search->sent_at + 2 * search->round_trip);
    set_state(worker, reservation, REQUEST_GRANTED, due);
}

static void renew(struct worker *worker, struct reservation *reservation, const struct route *route)
{
    struct path_search *search = &reservation->search;
    const bool rechecks = wants_recheck(worker, reservation) && search->recheck_at <= worker->now;

    if (!has_usable_path(worker, reservation, route)) {
        ask_blind(worker, reservation, route);
        return;
    }
    if (rechecks)
        search->recheck_at = worker->now + (recheck_interval(worker, reservation)
                                            << min_u64(search->rechecks++, MOST_DOUBLINGS));
    else if (!wants_recheck(worker, reservation))
        search->rechecks = 0;
    search->rechecks = (uint8_t)min_u64(search->rechecks, MOST_DOUBLINGS);
    send_round(worker, reservation, route, rechecks, false);
}

/* Acts on a survey. */
static void choose_again(struct worker *worker, struct reservation *reservation,
                         const struct route *route)
{
    struct path_search *search = &reservation->search;
    struct path_choice choice = choose_path(worker, reservation, route, true, CHOOSE_EVICTING);
    const bool evicts = choice.hop && !is_oversubscribed(&choice) &&
                        search->steps < most_steps(worker, reservation, &choice);

    if (!evicts)
        choice = choose_path(worker, reservation, route, true, CHOOSE_ANY);
    if (search->is_granted) {
        search->preferred_hop_id = reservation->link_hop_id;
        if (!choice.hop || (choice.hop->id == reservation->link_hop_id &&
                            !(evicts && (choice.evicts_near || choice.evicts_far)))) {
            if (choice.hop && !choice.evicts_far)
                search->ceiling = choice.far_ceiling;
            await_renewal(worker, reservation);
            return;
        }
    }
    /* While the leaves move a QP, the core has it on two paths for a moment. */
    if (reservation->role == RESERVATION_TRANSIT && is_oversubscribed(&choice) &&
        reservation->hold_until > worker->now + request_hold_limit(worker, reservation) / 2) {
        reservation_set_link(worker, reservation, NO_PORT);
        search->lost_uplink = false;
        search->steps += !search->steps;
        set_state(worker, reservation, REQUEST_DUE, worker->now + search->round_trip);
        return;
    }
    if (!choice.hop) {
        search->misses++;
        set_state(worker, reservation, REQUEST_DUE, worker->now + linger_of(worker, reservation));
        return;
    }
    take_choice(worker, reservation, &choice, evicts);
    search->steps += search->steps < MOST_STEPS;
    send_round(worker, reservation, route, true, evicts && choice.evicts_far);
}

/* Its QPs are left to the policy, and it asks ever more rarely. */
static void give_up(struct worker *worker, struct reservation *reservation)
{
    struct path_search *search = &reservation->search;

    lose_path(worker, reservation, false);
    WRITE_ONCE(reservation->is_unanswered, true);
    search->steps = 0;
    search->ceiling = LINK_FULL;
    set_state(worker, reservation, REQUEST_UNANSWERED,
              worker->now +
                  (linger_of(worker, reservation) << min_u64(search->misses, MOST_DOUBLINGS)));
}

static void end_round(struct worker *worker, struct reservation *reservation,
                      const struct route *route)
{
    struct path_search *search = &reservation->search;
    const struct member *own = route_member(route, reservation->link_hop_id);
    const bool was_heard = own && search->answered >> (own - route->members) & 1;

    search->misses = search->answered ? 0 : (uint8_t)min_u64(search->misses + 1U, MOST_DOUBLINGS);
    if (!search->answered && search->surveys) {
        give_up(worker, reservation);
    } else if (search->is_granted && was_heard && (!search->surveys || search->steps)) {
        search->steps = 0;
        await_renewal(worker, reservation);
    } else if (!search->surveys) {
        lose_path(worker, reservation, search->answered && search->ceiling == LINK_FULL);
        search->lost_uplink = false;
        send_round(worker, reservation, route, true, false);
    } else if (!search->is_granted && reservation->port != NO_PORT &&
               (search->ceiling == LINK_ANY || search->steps == MOST_STEPS)) {
        search->misses = MOST_DOUBLINGS / 2; /* its table is full, or it lets no link be shared */
        give_up(worker, reservation);
    } else {
        search->is_granted &= was_heard;
        choose_again(worker, reservation, route);
    }
}

static void take_grant(struct worker *worker, struct reservation *reservation,
                       const struct route *route, const struct oam_msg *echo)
{
    struct path_search *search = &reservation->search;
    const bool core_is_unplanned = reservation->role == RESERVATION_SOURCE && !search->is_granted &&
                                   echo->path_hops >= CORE_HOPS &&
                                   (search->steps || search->avoids_core);

    if (!search->is_granted) {
        STAT_ADD(worker->sw->reservations->announced_moves,
                 reservation->is_announced && search->preferred_hop_id != reservation->link_hop_id);
        search->preferred_hop_id = reservation->link_hop_id;
        search->recheck_at = worker->now + recheck_interval(worker, reservation) / 4;
    }
    if (reservation->is_announced)
        WRITE_ONCE(reservation->announced_hop_id, reservation->link_hop_id);
    search->is_granted = true;
    search->lost_hop_id = 0;
    search->lost_uplink = false;
    search->avoids_core = echo->path_hops < CORE_HOPS;
    WRITE_ONCE(reservation->is_unanswered, false);
    if (core_is_unplanned)
        send_request(worker, reservation, route, echo->subject % MAX_NEXT_HOPS,
                     lease_of(reservation), false);
    reservation_publish(worker, reservation, reservation->link_hop_id, 0);
}

/* An eviction's notice has come by `port`, to say that only this path has room at the far end. */
static void take_offer(struct worker *worker, struct reservation *reservation,
                       const struct route *route, unsigned port, uint16_t own)
{
    struct path_search *search = &reservation->search;
    bool is_usable = false;

    search->answered = usable_paths(worker, reservation, route);
    FOR_EACH_BIT (i, search->answered) {
        const bool is_offered = hop_port(worker->tables, route->members[i].hop) == port;

        search->far[i] =
            (struct link_use){is_offered ? (uint16_t)sub_floor(LINK_ONE, own) : LINK_ONE, own, 0};
        is_usable |= is_offered;
    }
    if (is_usable)
        choose_again(worker, reservation, route);
}

/*
 * Two chains of evictions can follow each other round a cycle for ever. Both end when they meet, so
 * one that evicts a recent victim again may turn back. The sooner that is, the likelier: at most 1
 * in 4.
 */
static void take_notice(struct worker *worker, struct reservation *reservation,
                        const struct route *route, unsigned port, const struct oam_msg *notice)
{
    struct path_search *search = &reservation->search;
    const unsigned uplink = reservation->port;
    const tick_t lap =
        max_u64(worker->now - search->evicted_at, LEAST_LAP_ROUND_TRIPS * search->round_trip);
    const bool turns_back = search->evicted_at && search->ceiling == LINK_FULL &&
                            notice->steps < MOST_STEPS - 1 &&
                            random_below(&worker->random, lap + 1) < 2 * search->round_trip;

    search->evicted_at = worker->now;
    evict(worker, reservation, notice->steps, false);
    if (turns_back) {
        reservation_set_link(worker, reservation, uplink);
        send_round(worker, reservation, route, true, true);
    } else if (notice->has_loads && notice->preempts) {
        take_offer(worker, reservation, route, port,
                   search->far[notice->subject % MAX_NEXT_HOPS].own);
    }
}

void request_rx_echo(struct worker *worker, unsigned port, const struct oam_msg *echo)
{
    struct reservations *table = worker->sw->reservations;
    const uint32_t slot = echo->subject / MAX_NEXT_HOPS, member = echo->subject % MAX_NEXT_HOPS;

    if (slot >= table->touched)
        return;

    struct reservation *reservation = &table->each[slot];
    struct path_search *search = &reservation->search;
    const struct route *route = search->state > REQUEST_DUE ? route_of(worker, reservation) : NULL;
    if (!route || search->number != echo->number || member >= route->member_count)
        return;
    if (!(search->awaited >> member & 1)) {
        if (echo->congested && echo->duration && search->is_granted)
            take_notice(worker, reservation, route, port, echo);
        return;
    }
    search->awaited &= ~(UINT64_C(1) << member);
    search->round_trip = worker->now - search->sent_at;
    if (search->state != REQUEST_SENT)
        return;
    if (echo->has_loads && reservation->role == RESERVATION_SOURCE) {
        search->limit_mbps = echo->limit_mbps;
        if (echo->limit_mbps && echo->limit_mbps < reservation->mbps)
            reservation_set_rate(worker, reservation, echo->limit_mbps);
    }
    search->far[member] = link_use_of(echo->has_loads   ? echo->reserved_mbps
                                      : echo->congested ? echo->port_mbps
                                                        : 0,
                                      reservation->mbps, echo->idle_mbps, echo->port_mbps);
    if (echo->core_is_full)
        search->far[member].others += LINK_ONE;
    search->answered |= (uint64_t)!echo->drained << member;
    if (echo->duration && reservation->port != NO_PORT) {
        if (echo->congested || echo->drained) {
            search->is_granted = false;
            search->lost_hop_id = search->preempts ? reservation->link_hop_id : search->lost_hop_id;
        } else {
            if (!search->is_granted || echo->core_is_full ||
                link_total(search->far[member]) <= LINK_FULL)
                search->ceiling = (uint16_t)max_u64(link_total(search->far[member]), LINK_FULL);
            take_grant(worker, reservation, route, echo);
        }
    }
    if (!search->awaited)
        end_round(worker, reservation, route);
}

void request_start(struct worker *worker, struct reservation *reservation, tick_t due)
{
    struct path_search *search = &reservation->search;

    search->steps = search->misses = search->rechecks = 0;
    search->lost_uplink = false;
    set_state(worker, reservation, REQUEST_DUE, due);

    /* At once, so that it is ahead of the QP's first frame. */
    const struct route *route = due <= worker->now ? route_of(worker, reservation) : NULL;
    if (route)
        ask_blind(worker, reservation, route);
}

void request_update(struct worker *worker, struct reservation *reservation)
{
    const struct route *route = route_of(worker, reservation);

    if (reservation->search.state != REQUEST_GRANTED)
        return;
    if (route && has_usable_path(worker, reservation, route))
        await_renewal(worker, reservation);
    else
        set_state(worker, reservation, REQUEST_GRANTED, worker->now);
}

void request_end(struct worker *worker, struct reservation *reservation, bool idles)
{
    const struct route *route = reservation->search.state && reservation->port != NO_PORT
                                    ? route_of(worker, reservation)
                                    : NULL;
    const struct member *own = route ? route_member(route, reservation->link_hop_id) : NULL;

    reservation->search.idles = idles;
    if (own) {
        reservation->search.number = ++worker->sw->reservations->last_number;
        send_request(worker, reservation, route, (unsigned)(own - route->members), 0, false);
    }
    reservation->search.idles = false;
    if (idles)
        reservation_idle(worker, reservation);
    else
        reservation_remove(worker, reservation);
}

static void serve(struct worker *worker, struct reservation *reservation)
{
    const struct route *route = route_of(worker, reservation);

    if (!route)
        reservation_remove(worker, reservation);
    else if (reservation->search.state == REQUEST_SENT)
        end_round(worker, reservation, route);
    else if (reservation->search.state == REQUEST_GRANTED)
        renew(worker, reservation, route);
    else
        ask_blind(worker, reservation, route);
}

/* Adds its grace, and the time for which this switch has paused its host. */
static void put_off_end(struct worker *worker, struct reservation *reservation)
{
    const tick_t paused = reservation_paused_ticks(worker, reservation);
    const tick_t more = sub_floor(paused, reservation->paused_ticks);

    reservation->paused_ticks = paused;
    reservation_keep(worker, reservation, RESERVATION_SOURCE,
                     reservation->until + more + reservation->grace);
    reservation->grace = 0;
}

void requests_serve(struct worker *worker)
{
    worker->plan_at = TICK_NEVER;
    worker->sw->reservations->scanned_at = worker->now;
    reservations_age(worker);
    FOR_EACH_RESERVATION (each, worker->sw->reservations) {
        if (each->until <= worker->now && each->role == RESERVATION_SOURCE)
            put_off_end(worker, each);
        if (each->until <= worker->now)
            request_end(worker, each, each->role == RESERVATION_SOURCE);
        else if (each->search.state && each->search.due <= worker->now)
            serve(worker, each);
        if (each->until)
            reservations_schedule(
                worker, min_u64(each->until, each->search.state ? each->search.due : TICK_NEVER));
    }
}
