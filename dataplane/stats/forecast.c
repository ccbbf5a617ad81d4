#include "dataplane/stats/forecast.h"

#include <assert.h>

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"

struct pair_counter pair_counter_read(const struct sw *sw, uint32_t index)
{
    struct pair_counter sum = {0};

    assert(index < MAX_PAIR_COUNTERS);
    for (unsigned worker = 0; worker < sw->worker_count; worker++) {
        const struct pair_counter *part = &sw->workers[worker].paths->forecast.tallies[index];
        tick_t last_at = READ_ONCE(part->last_at);

        sum.bytes += READ_ONCE(part->bytes);
        for (unsigned i = 0; last_at > sum.last_at && i < PAIR_COUNTER_BURSTS; i++)
            sum.began_at[i] = READ_ONCE(part->began_at[i]);
        sum.last_at = max_u64(sum.last_at, last_at);
    }
    return sum;
}

const struct topology_reply *topology_reply_find(const struct sw *sw, uint32_t query,
                                                 uint32_t round)
{
    assert(query < MAX_TOPOLOGY_QUERIES);

    const struct topology_reply *reply = &sw->workers[0].paths->forecast.replies[query];
    return __atomic_load_n(&reply->round, __ATOMIC_ACQUIRE) == round ? reply : NULL;
}

bool host_is_local(const struct sw *sw, const struct ip_address *host)
{
    const struct route *route = fib_lookup(sw->tables->fib, host->version, host->bytes);

    return !route || route_is_last_hop(sw->tables, route);
}

uint32_t port_mbps(const struct sw *sw, unsigned port)
{
    return (uint32_t)div_round_up(port_bps(&sw->tables->profile->ports[port]), MEGABIT);
}
