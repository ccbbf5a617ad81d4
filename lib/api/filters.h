/* The keys that narrow `show qps`, `show routes` and `show macs`. The caller owns the values. */
#pragma once

#include "lib/api/inspect.h"

struct show_filter {
    const char *port;                             /* or null */
    struct ip_prefix source, destination, within; /* of version 0 for any */
    struct number_range qp, priority, vlan;
    struct mac_address mac; /* zero for any */
};

extern const struct setting qp_filter_settings[], route_filter_settings[], mac_filter_settings[];

static inline bool number_range_has(struct number_range range, uint32_t number)
{
    return number >= range.first && number <= range.last;
}

static inline bool hosts_have(const struct ip_prefix *hosts, const struct ip_address *address)
{
    return !hosts->address.version || prefix_contains(hosts, address);
}
