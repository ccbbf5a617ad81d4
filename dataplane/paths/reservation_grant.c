/* The far leaf's side of path reservations: a table of grants for each port. */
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

/* Returns a grant entry for the request, displacing another if it preempts. Null if refused. */
static struct reservation_grant *find_grant_entry(struct worker *worker, unsigned port,
                                                  const struct oam_msg *request)
{
    struct reservation_grant *grants = worker->paths->reservations.grants[port], *spare = NULL;
    uint64_t mbps = port_bps(&worker->tables->profile->ports[port]) / MEGABIT,
             wanted = request->mbps;

    for (struct reservation_grant *each = grants; each < grants + GRANTS_PER_PORT; each++) {
        /* A new round cancels the last. Within one round, two paths may end on this port. */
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
    for (struct reservation_grant *each = grants;
         request->preempts && each < grants + GRANTS_PER_PORT; each++) {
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
    struct reservation_grant *entry = find_grant_entry(worker, port, &request);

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
        const struct reservation_grant *grants = reservations->grants[hop->port];

        if (hop->vlan || READ_ONCE(reservations->granted_until) <= worker->now)
            continue;
        for (const struct reservation_grant *each = grants; each < grants + GRANTS_PER_PORT; each++)
            if (READ_ONCE(each->until) > worker->now &&
                READ_ONCE(each->hosts) == pair_hash(&flow_hdr->destination, &flow_hdr->source))
                return hop;
    }
    return NULL;
}
