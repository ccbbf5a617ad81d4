/* The table of reservations, and their accounting by link and by host. */
#include "dataplane/plan/reservation.h"

#include "dataplane/forecast/table.h"
#include "dataplane/qos/pfc.h"

#define LINGER_BYTES 393216
#define LEAST_LINGER (30 * TICKS_PER_US) /* faster links do not shorten a round trip */
#define ANY_SIZE_STEPS 3 /* from then on, one may evict a larger one if there is no other */
#define AGED_IN_A_SCAN 4
#define LONGEST_CHAIN 512 /* a reader may be led round, while an entry changes its bucket */

static uint32_t bucket_of(uint64_t addresses)
{
    return qp_hash((struct qp_key){.addresses = addresses}) % RESERVATION_BUCKETS;
}

struct reservation *reservation_after(const struct reservations *table,
                                      const struct reservation *last)
{
    for (size_t at = last ? (size_t)(last - table->each) + 1 : 0; at < READ_ONCE(table->touched);
         at = (at | 63) + 1) {
        uint64_t bits = READ_ONCE(table->active[at / 64]) >> at % 64;

        if (bits)
            return (struct reservation *)&table->each[at + (size_t)__builtin_ctzll(bits)];
    }
    return NULL;
}

struct reservation *reservation_find(const struct reservations *table, enum link_side side,
                                     uint64_t addresses, uint32_t qp)
{
    unsigned at = READ_ONCE(table->buckets[bucket_of(addresses)]);

    for (unsigned n = 0; at && n < LONGEST_CHAIN; n++, at = READ_ONCE(table->each[at - 1].next)) {
        const struct reservation *each = &table->each[at - 1];

        if (READ_ONCE(each->addresses) == addresses && READ_ONCE(each->side) == side &&
            (qp == ANY_QP ? READ_ONCE(each->until) && READ_ONCE(each->port) != NO_PORT
                          : READ_ONCE(each->qp) == qp))
            return (struct reservation *)each;
    }
    return NULL;
}

const struct reservation *reservation_of_qp(const struct reservations *table, const struct qp *qp)
{
    const struct reservation *found = reservation_find(table, SIDE_EGRESS, qp->key.addresses, 0);

    if (!found || !READ_ONCE(found->until))
        found = reservation_find(table, SIDE_EGRESS, qp->key.addresses, qp->key.rest & BTH_24_BITS);
    return found && READ_ONCE(found->until) ? found : NULL;
}

uint32_t reservation_announced_hop(const struct reservations *table, uint64_t addresses,
                                   tick_t since)
{
    const struct reservation *pair = reservation_find(table, SIDE_EGRESS, addresses, 0);

    return pair && (READ_ONCE(pair->until) || READ_ONCE(pair->ended_at) >= since)
               ? READ_ONCE(pair->announced_hop_id)
               : 0;
}

/* Entries that have ended are used again in turn, so each remembers its path for long. */
static struct reservation *take_entry(struct reservations *table)
{
    if (table->touched < MAX_RESERVATIONS) {
        STAT_ADD(table->touched, 1);
        return &table->each[table->touched - 1];
    }
    for (unsigned n = 0; n < MAX_RESERVATIONS; n++) {
        const unsigned at = table->reused++ % MAX_RESERVATIONS;

        if (table->active[at / 64] >> at % 64 & 1)
            continue;

        uint16_t *link = &table->buckets[bucket_of(table->each[at].addresses)];
        while (*link != at + 1)
            link = &table->each[*link - 1].next;
        WRITE_ONCE(*link, table->each[at].next);
        reservation_forget_link(table, &table->each[at]);
        return &table->each[at];
    }
    return NULL;
}

struct reservation *reservation_get(struct worker *worker, enum link_side side,
                                    const struct flow_hdr *flow_hdr)
{
    struct reservations *table = worker->sw->reservations;
    const uint64_t addresses = pair_entry_key(&flow_hdr->source, &flow_hdr->destination);

    assert(table && worker->index == PLAN_WORKER);
    struct reservation *found = reservation_find(table, side, addresses, flow_hdr->qp);

    if (!found && (found = take_entry(table))) {
        uint16_t *bucket = &table->buckets[bucket_of(addresses)];

        WRITE_ONCE(found->addresses, addresses);
        WRITE_ONCE(found->qp, flow_hdr->qp);
        WRITE_ONCE(found->side, (uint8_t)side);
        WRITE_ONCE(found->port, NO_PORT);
        WRITE_ONCE(found->next, *bucket);
        WRITE_ONCE(*bucket, (uint16_t)(found - table->each + 1));
        WRITE_ONCE(found->mbps, 0);
        WRITE_ONCE(found->split_until, 0);
        WRITE_ONCE(found->announced_hop_id, 0);
        found->last_qp = 0;
        found->has_several_qps = false;
        found->host_port = found->idle_port = NO_PORT;
        found->search = (struct path_search){.ceiling = LINK_FULL};
    }
    if (found)
        found->flow_hdr = *flow_hdr;
    return found;
}

static void add_load(struct worker *worker, unsigned side, unsigned port, int64_t mbps)
{
    struct reservations *table = worker->sw->reservations;

    STAT_ADD(table->link_mbps[side][port], (uint64_t)mbps);
    if (side != SIDE_EGRESS || port == NO_PORT)
        return;
    if (link_use_of(table->link_mbps[side][port], 0, 0, link_speed_mbps(worker->tables, port))
            .others <= LINK_FULL)
        WRITE_ONCE(table->overloaded_at[port], 0);
    else if (!table->overloaded_at[port])
        WRITE_ONCE(table->overloaded_at[port], worker->now | 1);
}

static void toggle_active(struct reservations *table, const struct reservation *reservation)
{
    const size_t at = (size_t)(reservation - table->each);

    WRITE_ONCE(table->active[at / 64], table->active[at / 64] ^ UINT64_C(1) << at % 64);
    WRITE_ONCE(table->active_count,
               reservation->until ? table->active_count + 1 : table->active_count - 1);
    if (reservation->role != RESERVATION_GRANT)
        WRITE_ONCE(table->requesters,
                   reservation->until ? table->requesters + 1 : table->requesters - 1);
}

void reservation_keep(struct worker *worker, struct reservation *reservation,
                      enum reservation_role role, tick_t until)
{
    if (reservation->until && reservation->role != role)
        reservation_remove(worker, reservation);

    const bool starts = !reservation->until;
    assert(until);
    WRITE_ONCE(reservation->role, (uint8_t)role);
    WRITE_ONCE(reservation->until, until);
    if (starts) {
        reservation->started_at = worker->now;
        reservation_forget_link(worker->sw->reservations, reservation);
        toggle_active(worker->sw->reservations, reservation);
        add_load(worker, reservation->side, NO_PORT, reservation->mbps);
    }
    reservations_schedule(worker, until);
}

static void set_host(struct reservations *table, struct reservation *reservation,
                     unsigned host_port, uint32_t wanted_mbps)
{
    if (reservation->host_port != NO_PORT)
        STAT_ADD(table->host_mbps[reservation->side][reservation->host_port],
                 -(uint64_t)reservation->wanted_mbps);
    if (host_port != NO_PORT)
        STAT_ADD(table->host_mbps[reservation->side][host_port], wanted_mbps);
    reservation->host_port = (uint16_t)host_port;
    reservation->wanted_mbps = wanted_mbps;
}

void reservation_remove(struct worker *worker, struct reservation *reservation)
{
    assert(reservation->until);
    add_load(worker, reservation->side, reservation->port, -(int64_t)reservation->mbps);
    WRITE_ONCE(reservation->port, NO_PORT);
    reservation_publish(worker, reservation, 0, 0);
    set_host(worker->sw->reservations, reservation, NO_PORT, 0);
    WRITE_ONCE(reservation->ended_at, worker->now);
    WRITE_ONCE(reservation->until, 0);
    WRITE_ONCE(reservation->is_announced, false);
    WRITE_ONCE(reservation->is_unanswered, false);
    toggle_active(worker->sw->reservations, reservation);
    reservation->search.state = REQUEST_NONE;
    reservation->search.is_granted = false;
    reservation->search.limit_mbps = 0;
}

void reservation_idle(struct worker *worker, struct reservation *reservation)
{
    reservation->idle_port = reservation->port;
    if (reservation->port != NO_PORT)
        worker->sw->reservations->idle_mbps[reservation->side][reservation->port] +=
            reservation->mbps;
    reservation_remove(worker, reservation);
}

void reservation_forget_link(struct reservations *table, struct reservation *reservation)
{
    if (reservation->idle_port != NO_PORT)
        table->idle_mbps[reservation->side][reservation->idle_port] -= reservation->mbps;
    reservation->idle_port = NO_PORT;
}

void reservations_age(struct worker *worker)
{
    struct reservations *table = worker->sw->reservations;

    for (unsigned n = 0; n < AGED_IN_A_SCAN && n < table->touched; n++) {
        struct reservation *each = &table->each[table->aged++ % table->touched];

        if (each->ended_at + worker->tables->config->qps.ageing < worker->now)
            reservation_forget_link(table, each);
    }
}

void reservation_set_link(struct worker *worker, struct reservation *reservation, unsigned port)
{
    assert(reservation->until);
    if (port == reservation->port)
        return;
    add_load(worker, reservation->side, reservation->port, -(int64_t)reservation->mbps);
    add_load(worker, reservation->side, port, reservation->mbps);
    WRITE_ONCE(reservation->port, (uint16_t)port);
}

void reservation_set_rate(struct worker *worker, struct reservation *reservation, uint32_t mbps)
{
    mbps += !mbps;
    if (reservation->until)
        add_load(worker, reservation->side, reservation->port, (int64_t)mbps - reservation->mbps);
    WRITE_ONCE(reservation->mbps, mbps);
}

uint32_t reservation_host_share(const struct worker *worker, const struct reservation *reservation)
{
    if (reservation->host_port == NO_PORT)
        return reservation->wanted_mbps;

    const struct forecast_table *forecasts = worker->tables->forecast_table;
    const bool yields = forecasts && reservation->side == SIDE_EGRESS &&
                        forecasts->yielding[reservation->host_port];
    /* What a host sends while it yields must fit beside a full reservation. */
    const uint64_t speed =
        link_speed_mbps(worker->tables, reservation->host_port) / (yields ? 2 * YIELD_DIVISOR : 1);
    const uint64_t all =
        worker->sw->reservations->host_mbps[reservation->side][reservation->host_port];
    return (uint32_t)(reservation->wanted_mbps * speed / max_u64(all, speed));
}

/* A share that could rise does so only when its QP is heard of again, since that may have ended. */
void reservation_share_host(struct worker *worker, struct reservation *reservation,
                            unsigned host_port, uint32_t wanted_mbps)
{
    struct reservations *table = worker->sw->reservations;
    const bool grows = host_port != NO_PORT && (host_port != reservation->host_port ||
                                                wanted_mbps > reservation->wanted_mbps);

    set_host(table, reservation, host_port, wanted_mbps);

    const uint32_t share = reservation_host_share(worker, reservation),
                   limit = reservation->search.limit_mbps;
    reservation_set_rate(worker, reservation, limit && limit < share ? limit : share);
    if (!grows || share == wanted_mbps)
        return;
    FOR_EACH_RESERVATION (each, table)
        if (each->host_port == host_port && each->side == reservation->side)
            reservation_set_rate(
                worker, each, (uint32_t)min_u64(each->mbps, reservation_host_share(worker, each)));
}

void reservation_publish(struct worker *worker, struct reservation *reservation, uint32_t hop_id,
                         tick_t hold_until)
{
    struct reservations *table = worker->sw->reservations;
    const bool ends_hold = reservation->hold_until > max_u64(hold_until, worker->now);

    WRITE_ONCE(reservation->hop_id, hop_id);
    __atomic_store_n(&reservation->hold_until, hold_until, __ATOMIC_RELEASE);
    if (!ends_hold)
        return;
    __atomic_store_n(&table->changes, table->changes + 1, __ATOMIC_RELEASE);
    worker->fences_at = 0;
    worker->progress++;
}

struct link_use link_use_of(uint64_t others_mbps, uint32_t own_mbps, uint64_t idle_mbps,
                            uint32_t link_mbps)
{
    const uint64_t speed = max_u64(link_mbps, 1), most = LINK_ANY / 2;

    return (struct link_use){
        (uint16_t)min_u64(others_mbps * LINK_ONE / speed, most),
        (uint16_t)min_u64(max_u64((uint64_t)own_mbps * LINK_ONE / speed, 1), most),
        (uint16_t)min_u64(idle_mbps * LINK_ONE / speed, most)};
}

struct link_use reservation_link_use(const struct worker *worker,
                                     const struct reservation *reservation, unsigned port)
{
    const uint64_t all = worker->sw->reservations->link_mbps[reservation->side][port];

    return link_use_of(reservation->port == port ? all - reservation->mbps : all, reservation->mbps,
                       worker->sw->reservations->idle_mbps[reservation->side][port],
                       link_speed_mbps(worker->tables, port));
}

int reservation_victims(struct worker *worker, const struct reservation *reservation, unsigned port,
                        unsigned ceiling, struct reservation *victims[MAX_EVICTIONS])
{
    const uint64_t speed = link_speed_mbps(worker->tables, port);
    const uint64_t excess =
        sub_floor(link_total(reservation_link_use(worker, reservation, port)), ceiling);
    unsigned count = 0, taken = 0;

    if (!excess)
        return 0;
    const unsigned steps = reservation->role == RESERVATION_GRANT ? reservation->request.steps
                                                                  : reservation->search.steps;
    for (unsigned any_size = 0; !count && any_size <= (steps >= ANY_SIZE_STEPS); any_size++)
        FOR_EACH_RESERVATION (each, worker->sw->reservations)
            if (each != reservation && each->port == port && each->side == reservation->side &&
                (any_size || each->mbps <= (uint64_t)reservation->mbps * 3 / 2) &&
                count < MAX_EVICTIONS)
                victims[count++] = each;
    for (uint64_t freed = 0; freed * LINK_ONE < excess * speed; freed += victims[taken++]->mbps) {
        if (taken == count)
            return -1;

        struct reservation **drawn = &victims[taken + random_below(&worker->random, count - taken)];
        struct reservation *victim = *drawn;
        *drawn = victims[taken];
        victims[taken] = victim;
    }
    return (int)taken;
}

tick_t reservation_paused_ticks(const struct worker *worker, const struct reservation *reservation)
{
    const struct pause_timer *timer =
        &worker->sw->ports[reservation->request_port].imposed[reservation->flow_hdr.priority];

    return pause_elapsed(timer, worker->now);
}

tick_t reservation_linger(const struct tables *tables, unsigned port)
{
    return max_u64(pace_ticks(pace_of(port_bps(&tables->profile->ports[port])), LINGER_BYTES),
                   LEAST_LINGER) +
           2 * tables->config->stall;
}

void reservations_note_oversubscription(struct worker *worker, unsigned port)
{
    if (port != NO_PORT && worker->sw->reservations->overloaded_at[port])
        WRITE_ONCE(worker->sw->reservations->overloaded_at[port], OVERSUBSCRIBED);
}
