#include "dataplane/plan/follow.h"

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/plan/demand.h"

#define LONG_QUEUE_BYTES 100000
#define HOLD_MESSAGE_BYTES 2000000 /* a round trip's wait is a small part of such a message */
#define IDLE_DIVISOR 64            /* a QP under 1/64 of its port's speed counts as idle */

tick_t plan_holds(const struct worker *worker, const struct qp *qp, tick_t since, uint32_t *hop_id)
{
    const bool is_unread = !msg_ring_is_empty(&worker->paths->demands);
    const struct reservation *own = reservation_of_qp(worker->sw->reservations, qp);

    if (!own) {
        const tick_t read_by = since + reservation_linger(worker->tables, qp->path.ingress);

        return is_unread && read_by > worker->now ? read_by : 0;
    }

    const tick_t until = __atomic_load_n(&own->hold_until, __ATOMIC_ACQUIRE);
    const uint32_t granted = READ_ONCE(own->hop_id);
    if (granted)
        *hop_id = granted;
    return until > worker->now ? until : 0;
}

/* A reservation is renewed once a third of its linger has passed. */
static bool needs_renewal(const struct worker *worker, const struct reservation *own, tick_t linger)
{
    return READ_ONCE(own->until) <= worker->now + linger * 2 / 3;
}

/* A QP may be silent for two reviews. */
static tick_t linger_for(const struct worker *worker, const struct qp *qp, tick_t review)
{
    return reservation_linger(worker->tables, qp->path.ingress) + 2 * review;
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
    if (needs_renewal(worker, own, demand.linger))
        demand_report(worker, &demand);
    return worker->now + demand.linger / 2;
}

static tick_t long_delay(const struct worker *worker, unsigned port)
{
    return pace_ticks(pace_of(port_bps(&worker->tables->profile->ports[port])), LONG_QUEUE_BYTES) +
           worker->tables->config->stall;
}

/* A backlog that was spared does not slow the host, and is no reason to move. */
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
               long_delay(worker, port);
}

const struct hop *plan_announced_hop(const struct worker *worker, const struct route *route,
                                     uint64_t addresses)
{
    return route_live_member(
        worker->tables, route,
        reservation_announced_hop(worker->sw->reservations, addresses,
                                  sub_floor(worker->now, worker->tables->config->qps.ageing)));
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

bool plan_skip_review(const struct worker *worker, struct qp *qp)
{
    const struct reservations *table = worker->sw->reservations;
    const struct reservation *own =
        READ_ONCE(table->active_count) ? reservation_of_qp(table, qp) : NULL;

    if (!own || !qp->path.is_booked)
        return !own && !qp->path.is_booked;
    if (READ_ONCE(own->hop_id) != qp->hop_id || READ_ONCE(own->hold_until) > worker->now ||
        READ_ONCE(own->is_unanswered) || qp->hop->vlan)
        return false;

    const tick_t linger = linger_for(
        worker, qp, max_u64(demand_review_ticks(own), worker->now - qp->path.reviewed_at));
    if (!qp->path.in_transit && (uplink_delay(worker, qp->hop->port, qp->key.priority) >
                                     long_delay(worker, qp->hop->port) / 2 ||
                                 needs_renewal(worker, own, linger)))
        return false;
    qp->path.port_bytes = (uint32_t)worker->rxqs[qp->path.ingress]->counters.bytes;
    return true;
}

static bool is_split(const struct worker *worker, uint64_t addresses)
{
    const struct reservation *pair =
        reservation_find(worker->sw->reservations, SIDE_EGRESS, addresses, 0);

    return pair && READ_ONCE(pair->split_until) > worker->now;
}

/* Reviews are taken at its reserved rate, or at its own if that is less. */
static tick_t linger_of(const struct worker *worker, const struct placement *placement)
{
    const bool was_idle = bytes_in(placement->since_ticks, placement->ingress_bps) >
                          IDLE_DIVISOR * placement->since_bytes;
    const tick_t review = placement->booked ? demand_review_ticks(placement->reservation) : 0;

    return linger_for(worker, placement->qp,
                      max_u64(review, was_idle || !placement->booked ? 0 : placement->since_ticks));
}

/* Returns whether the QP's frames are to wait for its first grant. */
static bool report_qp(struct worker *worker, const struct placement *placement,
                      const struct hop *hop, bool is_off_plan)
{
    const struct reservation *own = placement->reservation;
    const tick_t linger = linger_of(worker, placement);
    const bool moves = own && placement->current && hop != placement->current;

    if (own && !needs_renewal(worker, own, linger) && !moves && !is_off_plan)
        return false;

    /* A new QP that is alone at this leaf is not likely to collide. */
    struct demand demand = {
        qp_flow_hdr(placement->qp),
        linger,
        demand_avoided_paths(placement->route, placement->leaf),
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
    else if (demand_fits_one_uplink(worker->tables, placement->route, demand.port, 1) &&
             !is_split(worker, placement->qp->key.addresses))
        demand.flow_hdr.qp = 0;
    demand_report(worker, &demand);
    return demand.holds;
}

/* A new QP starts on the path that has been asked for, which is likely to be granted. */
static const struct hop *first_hop(const struct worker *worker, const struct placement *placement,
                                   const struct hop *otherwise)
{
    const struct reservation *own = reservation_of_qp(worker->sw->reservations, placement->qp);
    const struct hop *asked =
        own && READ_ONCE(own->port) != NO_PORT && !READ_ONCE(own->is_unanswered)
            ? route_live_member(worker->tables, placement->route, READ_ONCE(own->link_hop_id))
            : NULL;

    return asked && path_state_of(worker->tables, placement->leaf, asked) == PATH_STATE_UP
               ? asked
               : otherwise;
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

    const struct hop *earlier =
        own || placement->current
            ? NULL
            : plan_announced_hop(worker, placement->route, placement->qp->key.addresses);
    if (earlier && path_state_of(worker->tables, placement->leaf, earlier) == PATH_STATE_UP) {
        report_qp(worker, placement, earlier, false);
        STAT_ADD(worker->counters.planned, 1);
        return (struct plan_answer){earlier, .reason = PATH_PLANNED};
    }
    if (!placement->in_transit)
        holds |= report_qp(worker, placement, hop, granted_id && !granted);

    const enum path_reason planned = placement->planned ? PATH_PLANNED : PATH_BOOKED;
    const struct hop *own_hop =
        placement->current ? placement->current : first_hop(worker, placement, hop);
    if (holds)
        return (struct plan_answer){own_hop, planned, .holds = true};
    if (!granted)
        return (struct plan_answer){
            .hop = !placement->current || (placement->booked && !granted_id) ? own_hop : hop};
    STAT_ADD(worker->counters.planned, placement->planned && !placement->current);

    /* A failure or a drain says more of why it is there. */
    const uint8_t was = placement->qp->path.reason;
    placement->qp->path.was_booked = true;
    if (granted == placement->current && was != PATH_DEAD && was != PATH_WITHDRAWN &&
        was != PATH_DRAINED)
        WRITE_ONCE(placement->qp->path.reason, (uint8_t)planned);
    return (struct plan_answer){granted, .reason = planned};
}
