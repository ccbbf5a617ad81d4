#include "dataplane/plan/demand.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/plan/request.h"

#define REVIEW_BYTES 32768
#define GATHER_BYTES 12288 /* a host's QPs that start together have all been seen in this time */
#define LONG_QUEUE_BYTES 100000
#define SPLIT_LINGERS 256
#define HOLD_MESSAGE_BYTES 2000000 /* a round trip's wait is a small part of such a message */
#define MOST_FOR_A_HOST 64
#define LEASE_LINGERS 4
#define IDLE_DIVISOR 64 /* a QP under 1/64 of its port's speed counts as idle */
#define STREAMS_PER_POLL 64

/* A host is sending, or is about to. */
struct demand {
    struct flow_hdr flow_hdr;
    tick_t linger;
    uint64_t avoided; /* a bit for each member of its route */
    uint32_t hop_id;  /* the path that it has, or that the policy wants; or 0 */
    uint32_t qp;      /* that has caused this; `flow_hdr` has 0 if it is for all of them */
    uint16_t port;    /* the host's, or NO_PORT while that is not known */
    uint32_t mbps;
    bool is_announced;
    bool only_keeps; /* it says nothing of the paths */
    bool holds;      /* its frames wait for the first grant */
    bool moves;      /* the policy wants `hop_id` in place of the reserved path */
};

/*
 * Where links must be shared, a pair's several QPs are spread more evenly by reservations of their
 * own. Returns whether the pair's reservation has given way to those.
 */
static bool split_pair(struct worker *worker, struct reservation *own, const struct demand *demand)
{
    struct reservation *pair =
        reservation_find(worker->sw->reservations, SIDE_EGRESS, own->addresses, 0);

    if (own == pair && demand->qp) {
        own->has_several_qps |= own->last_qp && own->last_qp != demand->qp;
        own->last_qp = demand->qp;
    }
    if (pair && pair->has_several_qps && own->search.is_granted &&
        request_is_overloaded(worker, own))
        WRITE_ONCE(pair->split_until, worker->now + SPLIT_LINGERS * demand->linger);
    if (own != pair || pair->split_until <= worker->now)
        return false;
    if (pair->until)
        request_end(worker, pair);
    return true;
}

static tick_t review_ticks(const struct reservation *reservation)
{
    return pace_ticks(pace_of(READ_ONCE(reservation->mbps) * MEGABIT), REVIEW_BYTES);
}

/* A host's further QPs would each be too small to matter, and the policy spreads those well. */
static bool is_one_too_many(const struct worker *worker, const struct demand *demand)
{
    const struct reservations *table = worker->sw->reservations;
    const struct flow_hdr *flow = &demand->flow_hdr;

    if (demand->port == NO_PORT ||
        table->host_mbps[SIDE_EGRESS][demand->port] < MOST_FOR_A_HOST * (uint64_t)demand->mbps)
        return false;

    const struct reservation *own = reservation_find(
        table, SIDE_EGRESS, pair_entry_key(&flow->source, &flow->destination), flow->qp);
    return !own || !own->until;
}

static void take_demand(struct worker *worker, const struct demand *demand)
{
    struct reservation *own = is_one_too_many(worker, demand)
                                  ? NULL
                                  : reservation_get(worker, SIDE_EGRESS, &demand->flow_hdr);

    if (!own || split_pair(worker, own, demand))
        return;

    const bool starts = !own->until || own->role != RESERVATION_SOURCE;
    const tick_t gathered_at =
        worker->now +
        pace_ticks(worker->tables->profile->ports[demand->port % NO_PORT].wire_pace, GATHER_BYTES);
    const bool had_company = own->mbps && own->mbps < demand->mbps;
    reservation_keep(worker, own, RESERVATION_SOURCE,
                     max_u64(starts ? 0 : own->until, worker->now + demand->linger));
    reservation_share_host(worker, own, demand->port, demand->mbps);
    own->request_port = demand->port % NO_PORT;
    if (starts && !demand->is_announced) /* its QP did not know how small its share is */
        reservation_keep(worker, own, RESERVATION_SOURCE, own->until + 2 * review_ticks(own));
    WRITE_ONCE(own->is_announced, own->is_announced | demand->is_announced);
    own->lease = LEASE_LINGERS * (own->until - worker->now);
    if (!demand->only_keeps)
        own->search.avoided = demand->avoided;
    if (demand->hop_id && (starts || demand->moves || !own->search.is_granted))
        own->search.preferred_hop_id = demand->hop_id;
    if (!starts) {
        request_update(worker, own);
        return;
    }
    if (demand->holds)
        reservation_publish(worker, own, 0, worker->now + request_hold_limit(worker, own));
    request_start(worker, own, had_company ? gathered_at : worker->now);
    if (own->mbps < own->wanted_mbps)
        FOR_EACH_RESERVATION (each, worker->sw->reservations)
            if (each->host_port == demand->port && each->search.state == REQUEST_DUE &&
                !each->search.steps)
                each->search.due = gathered_at;
}

/* If the ring is full the report is lost, and the QP's next review repeats it. */
static void report(struct worker *worker, const struct demand *demand)
{
    if (worker->index == PLAN_WORKER) {
        take_demand(worker, demand);
        return;
    }

    struct msg_ring *ring = &worker->paths->demands;
    struct msg *msg = msg_ring_reserve(ring, &(struct msg){.length = sizeof(*demand)});
    if (!msg)
        return;
    memcpy(msg->bytes, demand, sizeof(*demand));
    msg_ring_commit(ring, msg);
    worker->progress++;
}

void plan_sync(struct worker *worker)
{
    const struct sw *sw = worker->sw;
    struct reservations *table = sw->reservations;

    if (worker->index != PLAN_WORKER) {
        if (!worker->paths->fences.used)
            return;

        const uint32_t changes = __atomic_load_n(&table->changes, __ATOMIC_ACQUIRE);
        if (changes != worker->paths->changes_seen)
            worker->fences_at = 0;
        worker->paths->changes_seen = changes;
        return;
    }
    for (const struct worker *other = worker + 1; other < sw->workers + sw->worker_count; other++) {
        const struct msg *msg;

        for (unsigned n = 0; n < BURST && (msg = msg_ring_peek(&other->paths->demands)); n++) {
            struct demand demand;

            memcpy(&demand, msg->bytes, sizeof(demand));
            take_demand(worker, &demand);
            msg_ring_consume(&other->paths->demands, msg);
            if (demand.holds)
                __atomic_store_n(&table->changes, table->changes + 1, __ATOMIC_RELEASE);
            worker->progress++;
        }
    }
}

tick_t plan_holds(const struct worker *worker, const struct qp *qp, uint32_t *hop_id)
{
    const bool is_unread = !msg_ring_is_empty(&worker->paths->demands);
    const struct reservation *own = reservation_of_qp(worker->sw->reservations, qp);

    if (!own)
        return is_unread ? TICK_NEVER : 0;

    const tick_t until = __atomic_load_n(&own->hold_until, __ATOMIC_ACQUIRE);
    const uint32_t granted = READ_ONCE(own->hop_id);
    if (granted)
        *hop_id = granted;
    return until > worker->now ? until : 0;
}

tick_t plan_keep(struct worker *worker, const struct qp *qp)
{
    const struct reservation *own = reservation_of_qp(worker->sw->reservations, qp);

    if (!own || qp->path.in_transit)
        return TICK_NEVER;

    struct demand demand = {qp_flow_hdr(qp), reservation_linger(worker->tables, qp->path.ingress),
                            .port = qp->path.ingress,
                            .mbps = link_speed_mbps(worker->tables, qp->path.ingress),
                            .only_keeps = true};
    demand.flow_hdr.qp = READ_ONCE(own->qp);
    if (READ_ONCE(own->until) < worker->now + demand.linger * 2 / 3)
        report(worker, &demand);
    return worker->now + demand.linger / 2;
}

static bool is_delayed(const struct worker *worker, const struct placement *placement)
{
    const unsigned port = hop_port(worker->tables, placement->current);
    const struct far_path *far = leaf_path(placement->leaf, placement->current->id);

    const struct rxq *rxq = worker->rxqs[placement->qp->path.ingress];
    const uint32_t port_bytes = (uint32_t)rxq->counters.bytes;
    const uint32_t sent = port_bytes - placement->qp->path.port_bytes;

    placement->qp->path.port_bytes = port_bytes;
    return sent < bytes_in(placement->since_ticks, placement->ingress_bps) / 4 * 3 &&
           uplink_delay(worker, port, placement->priority) +
                   (far ? leaf_delay(placement->leaf, far, worker->now) : 0) >
               pace_ticks(pace_of(port_bps(&worker->tables->profile->ports[port])),
                          LONG_QUEUE_BYTES) +
                   worker->tables->config->stall;
}

/* A transfer may come later than announced. Its hosts' new QPs still start where it was planned. */
static const struct hop *announced_hop(const struct worker *worker,
                                       const struct placement *placement)
{
    const struct reservation *pair =
        reservation_find(worker->sw->reservations, SIDE_EGRESS, placement->qp->key.addresses, 0);

    return pair && READ_ONCE(pair->ended_at) + worker->tables->config->qps.ageing > worker->now
               ? route_live_member(worker->tables, placement->route,
                                   READ_ONCE(pair->announced_hop_id))
               : NULL;
}

void plan_describe(const struct worker *worker, struct placement *placement)
{
    const struct reservation *own = reservation_of_qp(worker->sw->reservations, placement->qp);

    placement->reservation = own;
    placement->booked = own && !READ_ONCE(own->is_unanswered);
    placement->planned = placement->booked && READ_ONCE(own->is_announced);
    placement->is_delayed =
        placement->booked && placement->current && is_delayed(worker, placement);
}

static uint64_t paths_to_avoid(const struct route *route, const struct far_leaf *leaf)
{
    uint64_t avoided = 0;

    for (unsigned i = 0; leaf && i < route->member_count; i++) {
        const struct far_path *far = leaf_path(leaf, route->members[i].hop->id);

        avoided |= (uint64_t)(far && (far->loss || far->dead || far->drained)) << i;
    }
    return avoided;
}

/*
 * A NIC may give its whole link to any one QP at any moment. So the QPs between two hosts share one
 * reservation and one path, if an uplink can carry that.
 */
static bool fits_one_uplink(const struct tables *tables, const struct route *route, unsigned port,
                            uint32_t fan_out)
{
    for (unsigned i = 0; i < route->member_count; i++)
        if (link_speed_mbps(tables, port) / fan_out <=
            link_speed_mbps(tables, hop_port(tables, route->members[i].hop)))
            return true;
    return false;
}

static bool is_split(const struct worker *worker, uint64_t addresses)
{
    const struct reservation *pair =
        reservation_find(worker->sw->reservations, SIDE_EGRESS, addresses, 0);

    return pair && READ_ONCE(pair->split_until) > worker->now;
}

/* A QP may be silent for two reviews, at its reserved rate or at its own if that is less. */
static tick_t linger_of(const struct worker *worker, const struct placement *placement)
{
    const bool was_idle = bytes_in(placement->since_ticks, placement->ingress_bps) >
                          IDLE_DIVISOR * placement->since_bytes;
    const tick_t review = placement->booked ? review_ticks(placement->reservation) : 0;

    return reservation_linger(worker->tables, placement->qp->path.ingress) +
           2 * max_u64(review, was_idle || !placement->booked ? 0 : placement->since_ticks);
}

/* Returns whether the QP's frames are to wait for its first grant. */
static bool report_qp(struct worker *worker, const struct placement *placement,
                      const struct hop *hop, bool is_off_plan)
{
    const struct reservation *own = placement->reservation;
    const tick_t linger = linger_of(worker, placement);
    const bool moves = own && placement->current && hop != placement->current;

    if (own && READ_ONCE(own->until) > worker->now + linger * 2 / 3 && !moves && !is_off_plan)
        return false;

    /* A new QP that is alone at this leaf is not likely to collide. */
    struct demand demand = {
        qp_flow_hdr(placement->qp),
        linger,
        paths_to_avoid(placement->route, placement->leaf),
        hop->id,
        placement->qp->key.rest & BTH_24_BITS,
        placement->qp->path.ingress,
        link_speed_mbps(worker->tables, placement->qp->path.ingress),
        .holds = !own && placement->message_bytes >= HOLD_MESSAGE_BYTES && !placement->current &&
                 READ_ONCE(worker->sw->reservations->requesters),
        .moves = moves,
    };
    if (own)
        demand.flow_hdr.qp = READ_ONCE(own->qp);
    else if (fits_one_uplink(worker->tables, placement->route, demand.port, 1) &&
             !is_split(worker, placement->qp->key.addresses))
        demand.flow_hdr.qp = 0;
    report(worker, &demand);
    return demand.holds;
}

struct plan_answer plan_follow(struct worker *worker, const struct placement *placement,
                               const struct hop *hop)
{
    const struct reservation *own = placement->reservation;
    const uint32_t granted_id = own ? READ_ONCE(own->hop_id) : 0;
    const struct hop *granted = route_live_member(worker->tables, placement->route, granted_id);
    bool holds = own && READ_ONCE(own->hold_until) > worker->now;

    if (granted && path_state_of(worker->tables, placement->leaf, granted) != PATH_STATE_UP)
        granted = NULL;

    const struct hop *earlier = own || placement->current ? NULL : announced_hop(worker, placement);
    if (earlier && path_state_of(worker->tables, placement->leaf, earlier) == PATH_STATE_UP) {
        report_qp(worker, placement, earlier, false);
        STAT_ADD(worker->counters.planned, 1);
        return (struct plan_answer){earlier, .reason = PATH_PLANNED};
    }
    if (!placement->in_transit)
        holds |= report_qp(worker, placement, hop, granted_id && !granted);

    const enum path_reason planned = placement->planned ? PATH_PLANNED : PATH_BOOKED;
    const struct hop *own_hop = placement->current ? placement->current : hop;
    if (holds)
        return (struct plan_answer){own_hop, planned, .holds = true};
    if (!granted)
        return (struct plan_answer){.hop = placement->booked && !granted_id ? own_hop : hop};
    STAT_ADD(worker->counters.planned, placement->planned && !placement->current);

    /* A failure or a drain says more of why it is there. */
    const uint8_t was = placement->qp->path.reason;
    placement->qp->path.was_booked = true;
    if (granted == placement->current && was != PATH_DEAD && was != PATH_WITHDRAWN &&
        was != PATH_DRAINED)
        WRITE_ONCE(placement->qp->path.reason, (uint8_t)planned);
    return (struct plan_answer){granted, .reason = planned};
}

/* Returns whether its far leaf is still being sought. */
static bool announce(struct worker *worker, const struct announced_stream *stream)
{
    const struct tables *tables = worker->tables;
    const struct ip_address *host = &stream->flow_hdr.destination;
    const struct route *route = fib_lookup(tables->fib, host->version, host->bytes);
    const unsigned host_port = port_of_host(tables, &stream->flow_hdr.source);
    const unsigned port = host_port % NO_PORT; /* for speeds */
    bool no_leaf;

    if (!route || route->kind != ROUTE_GATEWAY || route->member_count < 2)
        return false;

    const struct far_leaf *leaf =
        far_leaves_find(worker, route, &stream->flow_hdr, false, &no_leaf);
    if (worker->index != PLAN_WORKER || !stream->fan_out || no_leaf)
        return !leaf && !no_leaf;

    struct demand demand = {stream->flow_hdr,
                            3 * reservation_linger(tables, port) / 2,
                            paths_to_avoid(route, leaf),
                            .port = (uint16_t)host_port,
                            .mbps = link_speed_mbps(tables, port) /
                                    (host_port == NO_PORT ? stream->fan_out : 1),
                            .is_announced = true};
    if (fits_one_uplink(tables, route, port, stream->fan_out))
        demand.flow_hdr.qp = 0;
    if (demand.flow_hdr.qp || fits_one_uplink(tables, route, port, stream->fan_out))
        take_demand(worker, &demand);
    worker->announce_at =
        min_u64(worker->announce_at, worker->now + reservation_linger(tables, port));
    return false;
}

void plan_announce(struct worker *worker)
{
    const struct forecast_table *table = worker->tables->forecast_table;
    const struct policy *policy = tables_policy(worker->tables, POLICY_PATH);
    struct forecast_state *state = &worker->paths->forecast;

    worker->announce_at = state->next_stream ? state->again_at : TICK_NEVER;
    if (!table || !policy->probes || policy->unordered) {
        worker->announce_at = TICK_NEVER;
        return;
    }
    for (unsigned n = 0; n < STREAMS_PER_POLL && state->next_stream < table->stream_count; n++)
        if (announce(worker, &table->streams[state->next_stream++]))
            worker->announce_at =
                min_u64(worker->announce_at,
                        worker->now + leaf_dead_interval(worker->tables->config, NULL) / 4);
    state->again_at = worker->announce_at;
    if (state->next_stream < table->stream_count)
        worker->announce_at = worker->now + 1;
    else
        state->next_stream = 0;
}
