/* The far leaf's side of bookings: a ledger for each port. */
#include "dataplane/paths/oam_echo.h"
#include "dataplane/paths/paths.h"

#define LONGEST_RESERVATION (10 * TICKS_PER_S)

static uint64_t pair_hash(const struct ip_address *source, const struct ip_address *destination)
{
    return mix64(host_hash(source)) + host_hash(destination);
}

static bool is_same_reservation(const struct oam_msg *a, const struct oam_msg *b)
{
    return a->origin == b->origin && a->worker == b->worker &&
           a->subject / MAX_NEXT_HOPS == b->subject / MAX_NEXT_HOPS;
}

/* The entry that the request can have, having taken it from another if it insists; or null. */
static struct reservation_grant *find_room(struct worker *worker, unsigned port,
                                           const struct oam_msg *request)
{
    struct reservation_grant *ledger = worker->paths->reservations.booked[port], *spare = NULL;
    uint64_t mbps = port_bps(&worker->tables->profile->ports[port]) / MEGABIT,
             wanted = request->mbps;

    for (struct reservation_grant *each = ledger; each < ledger + GRANTS_PER_PORT; each++) {
        /* Each round replaces the last. Within one, two paths may well end on this port. */
        bool own = is_same_reservation(&each->request, request);

        if (own && (int32_t)(request->number - each->request.number) > 0)
            WRITE_ONCE(each->until, 0);
        if (each->until <= worker->now)
            spare = each;
        else if (!own)
            wanted += each->request.mbps;
    }
    if (spare && wanted <= mbps)
        return spare;
    for (struct reservation_grant *each = ledger;
         request->insists && each < ledger + GRANTS_PER_PORT; each++) {
        if (each->until > worker->now && wanted - each->request.mbps <= mbps) {
            each->request.congested = true;
            oam_echo(worker, port, each->request, &each->flow_hdr);
            return each;
        }
    }
    return NULL;
}

void reservation_rx_request(struct worker *worker, unsigned port, struct oam_msg request,
                            const struct flow_hdr *flow_hdr)
{
    struct reservations *reservations = &worker->paths->reservations;
    struct reservation_grant *entry = find_room(worker, port, &request);

    if (entry && request.duration) {
        entry->request = request;
        entry->flow_hdr = *flow_hdr;
        WRITE_ONCE(entry->hosts, pair_hash(&flow_hdr->source, &flow_hdr->destination));
        WRITE_ONCE(entry->until, worker->now + min_u64(request.duration, LONGEST_RESERVATION));
        STAT_MAX(reservations->granted_until, entry->until);
    }
    request.congested = !entry;
    oam_echo(worker, port, request, flow_hdr);
}

const struct hop *reservation_return_hop(const struct worker *worker, const struct route *route,
                                         const struct flow_hdr *flow_hdr)
{
    const struct sw *sw = worker->sw;

    for (unsigned i = 0; i < route->member_count; i++) {
        const struct hop *hop = route->members[i].hop;
        const struct reservations *reservations =
            &sw->workers[sw->owners[hop->port]].paths->reservations;
        const struct reservation_grant *ledger = reservations->booked[hop->port];

        if (hop->vlan || READ_ONCE(reservations->granted_until) <= worker->now)
            continue;
        for (const struct reservation_grant *each = ledger; each < ledger + GRANTS_PER_PORT; each++)
            if (READ_ONCE(each->until) > worker->now &&
                READ_ONCE(each->hosts) == pair_hash(&flow_hdr->destination, &flow_hdr->source))
                return hop;
    }
    return NULL;
}
