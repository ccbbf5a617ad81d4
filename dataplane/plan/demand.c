#include "dataplane/plan/demand.h"

#include "dataplane/paths/paths.h"
#include "dataplane/plan/request.h"

#define REVIEW_BYTES 32768
#define GATHER_BYTES 12288 /* a host's QPs that start together have all been seen in this time */
#define SPLIT_LINGERS 256
#define MOST_FOR_A_HOST 64
#define LEASE_LINGERS 4
/* A ring stalls while any of its QPs moves, so one that has long been busy may be silent for
 * longer. */
#define GRACE_DIVISOR 4
#define MOST_GRACE_LINGERS 2

tick_t demand_review_ticks(const struct reservation *reservation)
{
    return pace_ticks(pace_of(READ_ONCE(reservation->mbps) * MEGABIT), REVIEW_BYTES);
}

uint64_t demand_avoided_paths(const struct route *route, const struct far_leaf *leaf)
{
    uint64_t avoided = 0;

    for (unsigned i = 0; leaf && i < route->member_count; i++) {
        const struct far_path *far = leaf_path(leaf, route->members[i].hop->id);

        avoided |= (uint64_t)(far && (far->doubts || far->dead || far->drained)) << i;
    }
    return avoided;
}

bool demand_fits_one_uplink(const struct tables *tables, const struct route *route, unsigned port,
                            uint32_t fan_out)
{
    for (unsigned i = 0; i < route->member_count; i++)
        if (link_speed_mbps(tables, port) / fan_out <=
            link_speed_mbps(tables, hop_port(tables, route->members[i].hop)))
            return true;
    return false;
}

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
        request_end(worker, pair, false);
    return true;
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

    const struct forecast_table *forecasts = worker->tables->forecast_table;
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
        reservation_keep(worker, own, RESERVATION_SOURCE,
                         own->until + 2 * demand_review_ticks(own));
    WRITE_ONCE(own->is_announced, own->is_announced | demand->is_announced);
    WRITE_ONCE(own->is_unmarked,
               (own->is_unmarked && !starts) ||
                   (forecasts && forecast_table_pair(forecasts, own->addresses)->is_unmarked));
    own->paused_ticks = reservation_paused_ticks(worker, own);
    own->grace = demand->is_announced ? 0
                                      : min_u64((worker->now - own->started_at) / GRACE_DIVISOR,
                                                MOST_GRACE_LINGERS * demand->linger);
    own->lease = LEASE_LINGERS * (own->until - worker->now);
    if (!demand->only_keeps)
        own->search.avoided = demand->avoided;
    if (demand->hop_id &&
        (demand->is_announced ? !own->search.preferred_hop_id
                              : starts || demand->moves || !own->search.is_granted))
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

void demand_report(struct worker *worker, const struct demand *demand)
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

void demand_sync(struct worker *worker)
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
