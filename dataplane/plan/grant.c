/*
 * A leaf's request is granted by the far leaf, for the link that it arrives on. A request for the
 * core is granted by the core switch, for its link onwards; or, if that switch is not a rocesw, by
 * the one after it.
 */
#include "dataplane/plan/grant.h"

#include "dataplane/forecast/table.h"
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/far_leaf.h"
#include "dataplane/paths/oam_echo.h"
#include "dataplane/plan/choose.h"
#include "dataplane/plan/request.h"

#define PATIENT_RECHECKS 2 /* after which the leaf is told that the core has no room */
#define LONGEST_LEASE (60 * TICKS_PER_S)

/* The second switch from a leaf is a core, which learns of reservations from the first. */
bool grant_concerns_transit(const struct oam_msg *request)
{
    return request->for_core || request->hops != 1;
}

/* Returns whether the request is older than the last for this entry, and ends one that is older. */
static bool is_outdated(struct worker *worker, struct reservation *entry,
                        const struct oam_msg *request)
{
    const int32_t age = (int32_t)(entry->request.number - request->number);

    if (!entry->until && age < 0)
        reservation_forget_link(worker->sw->reservations, entry);
    if (!entry->until || entry->role == RESERVATION_SOURCE)
        return entry->until;
    if (entry->request.origin != request->origin)
        return false;
    if (age < 0 && !request->duration && entry->request.subject == request->subject)
        request_end(worker, entry, request->idles);
    return age > 0;
}

static void record(struct worker *worker, struct reservation *entry, enum reservation_role role,
                   unsigned port, const struct oam_msg *request)
{
    entry->lease = min_u64(request->duration, LONGEST_LEASE);
    reservation_keep(worker, entry, role, worker->now + entry->lease);
    WRITE_ONCE(entry->is_announced, request->announced);
    WRITE_ONCE(entry->is_unmarked, request->unmarked);
    entry->request = *request;
    entry->request_port = (uint16_t)port;
}

/* Of several links towards the destination, keeps the entry's own while that is no fuller. */
static struct path_choice choose_egress(struct worker *worker, const struct reservation *entry,
                                        const struct route *route)
{
    return choose_path(worker, entry, route, false, CHOOSE_ANY);
}

static void take_egress(struct worker *worker, struct reservation *entry, const struct route *route,
                        const struct path_choice *choice)
{
    bool no_leaf;

    if (route->member_count > 1) /* a move will need the far leaf */
        far_leaves_find(worker, route, &entry->flow_hdr, true, &no_leaf);
    entry->search.preferred_hop_id = choice->hop->id;
    WRITE_ONCE(entry->link_hop_id, choice->hop->id);
    reservation_set_link(worker, entry, choice->port);
    reservation_publish(worker, entry, choice->hop->id, 0);
}

/* Stands for a query, which must change nothing. It counts against its entry's link, if any. */
static struct reservation stand_in(const struct reservation *entry, enum link_side side,
                                   uint32_t mbps)
{
    const bool has_link = entry && entry->until;

    return (struct reservation){.side = (uint8_t)side,
                                .mbps = has_link ? entry->mbps : mbps,
                                .port = has_link ? entry->port : NO_PORT};
}

/* At the first switch after the leaf. */
static void plan_core(struct worker *worker, struct reservation *entry)
{
    if (entry->request.steps ||
        (!entry->search.round_trip && worker->sw->reservations->requesters > 1))
        reservation_publish(worker, entry, 0, worker->now + request_hold_limit(worker, entry));
    request_start(worker, entry, worker->now);
}

static void pass_on(struct worker *worker, struct reservation *entry, unsigned port,
                    struct oam_msg request, const struct flow_hdr *flow_hdr,
                    const struct route *route)
{
    const struct hop *hop = NULL;

    if (entry && request.duration) {
        record(worker, entry, RESERVATION_TRANSIT, port, &request);
        reservation_share_host(worker, entry, NO_PORT, request.mbps);
        if (!entry->search.state) {
            const struct path_choice choice = choose_egress(worker, entry, route);

            if (choice.hop)
                take_egress(worker, entry, route, &choice);
            if (request.plans_core && !request.hops && route->member_count > 1)
                plan_core(worker, entry);
        }
        request_update(worker, entry);
        if (request.ceiling > LINK_FULL)
            reservations_note_oversubscription(worker, entry->port);
        hop = route_live_member(worker->tables, route, entry->link_hop_id);
        request.core_is_full |= entry->search.is_granted &&
                                entry->search.rechecks >= PATIENT_RECHECKS &&
                                request_is_overloaded(worker, entry);
    }
    if (!hop) {
        const struct reservation query = stand_in(entry, SIDE_EGRESS, request.mbps);

        hop = choose_egress(worker, &query, route).hop;
    }
    if (hop && ++request.hops < OAM_MOST_HOPS)
        oam_send_urgent(worker, hop, *flow_hdr, &request);
}

/* The one port towards the victim's source that has room for it, or NO_PORT. */
static unsigned only_free_port(const struct worker *worker, const struct reservation *victim)
{
    const struct ip_address *host = &victim->flow_hdr.source;
    const struct route *route = fib_lookup(worker->tables->fib, host->version, host->bytes);
    unsigned found = NO_PORT, count = 0;

    if (!route || route->kind != ROUTE_GATEWAY || victim->side != SIDE_INGRESS)
        return NO_PORT;
    FOR_EACH_BIT (i, usable_paths(worker, victim, route)) {
        const unsigned port = hop_port(worker->tables, route->members[i].hop);

        if (link_total(reservation_link_use(worker, victim, port)) <= LINK_FULL) {
            found = port;
            count++;
        }
    }
    return count == 1 ? found : NO_PORT;
}

/* If the victim has only one choice, the notice goes by that path, which saves it a survey. */
static void notify_evicted(struct worker *worker, struct reservation *victim, uint8_t steps)
{
    const unsigned free_port = only_free_port(worker, victim);
    struct oam_msg notice = victim->request;

    notice.congested = notice.has_loads = notice.retrace = true;
    notice.preempts = free_port != NO_PORT;
    notice.steps = steps;
    oam_echo(worker, notice.preempts ? free_port : victim->request_port, notice, &victim->flow_hdr);
    reservation_remove(worker, victim);
}

/* Gives the entry the link on `port` if it fits, or if it preempts and others can be evicted. */
static bool admit(struct worker *worker, struct reservation *entry, unsigned port,
                  uint32_t had_mbps)
{
    const struct oam_msg *request = &entry->request;
    struct reservation *victims[MAX_EVICTIONS];
    int count = 0;

    if ((entry->port != port || entry->mbps > had_mbps + had_mbps / 8) &&
        link_total(reservation_link_use(worker, entry, port)) > request->ceiling)
        count = request->preempts
                    ? reservation_victims(worker, entry, port, request->ceiling, victims)
                    : -1;
    if (count >= 0)
        reservation_set_link(worker, entry, port);
    for (int i = 0; i < count; i++)
        if (victims[i]->role == RESERVATION_GRANT)
            notify_evicted(worker, victims[i], request->steps);
    return count >= 0;
}

static void answer(struct worker *worker, struct reservation *entry, enum link_side side,
                   unsigned port, struct oam_msg request, const struct flow_hdr *flow_hdr,
                   const struct route *route)
{
    struct reservation query = stand_in(entry, side, request.mbps);
    struct reservation *asking = entry && request.duration ? entry : &query;
    const uint32_t had_mbps = query.port == NO_PORT ? 0 : query.mbps;
    const unsigned host_port =
        request.for_core ? NO_PORT : port_of_host(worker->tables, &flow_hdr->destination);
    struct path_choice choice = {.port = port};

    if (asking == entry) {
        record(worker, entry, RESERVATION_GRANT, port, &request);
        reservation_share_host(worker, entry, host_port, request.wanted_mbps);
    }
    if (side == SIDE_EGRESS && !(choice = choose_egress(worker, asking, route)).hop)
        return;

    const bool is_limited = asking->until && asking->mbps < asking->wanted_mbps;
    if (asking == entry) {
        request.congested = !admit(worker, entry, choice.port, had_mbps);
        if (!request.congested && choice.hop)
            take_egress(worker, entry, route, &choice);
        if (choice.hop && request.ceiling > LINK_FULL)
            reservations_note_oversubscription(worker, choice.port);
    } else {
        request.congested =
            request.duration ||
            link_total(reservation_link_use(worker, asking, choice.port)) > LINK_FULL;
    }
    request.has_loads = true;
    request.reserved_mbps =
        (uint32_t)min_u64(worker->sw->reservations->link_mbps[side][choice.port] -
                              (asking->port == choice.port ? asking->mbps : 0),
                          UINT32_MAX);
    request.idle_mbps =
        (uint32_t)min_u64(worker->sw->reservations->idle_mbps[side][choice.port], UINT32_MAX);
    request.limit_mbps = is_limited ? asking->mbps : 0;
    request.port_mbps = link_speed_mbps(worker->tables, choice.port);
    request.drained = choice.hop && hop_is_drained(worker->tables, choice.hop);
    request.path_hops = request.hops;
    if (request.congested && asking == entry)
        reservation_remove(worker, entry);
    oam_echo(worker, port, request, flow_hdr);
}

void grant_rx_request(struct worker *worker, unsigned port, struct oam_msg request,
                      struct flow_hdr flow_hdr)
{
    const struct ip_address *host = &flow_hdr.destination;
    const struct route *route = fib_lookup(worker->tables->fib, host->version, host->bytes);
    const bool is_last = route_is_last_hop(worker->tables, route);
    const enum link_side side =
        is_last || (request.for_core && request.hops) ? SIDE_INGRESS : SIDE_EGRESS;

    if (!is_last && (!route || route->kind != ROUTE_GATEWAY))
        return;
    flow_hdr.qp = request.qp;
    flow_hdr.dscp = request.dscp;
    flow_hdr.priority = worker->tables->config->dscp_priority[request.dscp];

    struct reservation *entry =
        request.duration ? reservation_get(worker, side, &flow_hdr)
                         : reservation_find(worker->sw->reservations, side,
                                            pair_entry_key(&flow_hdr.source, host), request.qp);
    if (is_last && request.for_core) { /* this path has no core; the leaf's request has its links */
        request.congested = false;
        oam_echo(worker, port, request, &flow_hdr);
    } else if (entry && is_outdated(worker, entry, &request)) {
        return;
    } else if (is_last || request.for_core) {
        answer(worker, entry, side, port, request, &flow_hdr, route);
    } else {
        pass_on(worker, entry, port, request, &flow_hdr, route);
    }
}

const struct hop *grant_return_hop(const struct worker *worker, const struct route *route,
                                   const struct flow_hdr *flow_hdr)
{
    const struct reservation *grant =
        reservation_find(worker->sw->reservations, SIDE_INGRESS,
                         pair_entry_key(&flow_hdr->destination, &flow_hdr->source), ANY_QP);

    for (unsigned i = 0; grant && i < route->member_count; i++)
        if (hop_known_port(worker->tables, route->members[i].hop) == READ_ONCE(grant->port))
            return route->members[i].hop;
    return NULL;
}
