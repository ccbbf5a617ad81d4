/*
 * Netlink access to one network namespace: it keeps the kernel cache up to date, and changes the
 * kernel's tables. The slow path owns the struct. For the control thread. Failures are negative
 * errnos.
 */
#pragma once

#include "control/kernel/cache.h"
#include "control/kernel/netns.h"

struct mnl_socket;

struct netlink {
    struct mnl_socket *events; /* dumps come here too, so that none overtakes a change */
    struct mnl_socket *requests;
    uint32_t sequence;
    uint32_t dump_sequence;          /* 0 unless a dump has been asked for */
    enum kernel_cache_table dumping; /* KERNEL_TABLES between two rounds of dumps */
    tick_t began_at;
    tick_t holdoff_until;
    bool is_paused; /* netlink_poll does nothing: the cache or the sockets are in other use */
    uint64_t overruns;
    uint64_t resyncs; /* rounds completed */
    struct kernel_cache cache;
};

/* After a failure too, call netlink_close. */
int netlink_open(struct netlink *netlink, const struct netns *netns);
void netlink_close(struct netlink *netlink);

/* Reads a bounded amount, and dumps the kernel again if that is needed. True if there is more. */
bool netlink_poll(struct netlink *netlink, tick_t now);

static inline bool netlink_in_sync(const struct netlink *netlink)
{
    return netlink->dumping == KERNEL_TABLES && !netlink->cache.needs_resync &&
           !netlink->cache.sweep.is_running;
}

/* Each of the rest waits for the kernel's answer. `index` is a link's. */

/* `mac` may be null and `mtu` 0, to leave them. */
int netlink_set_link(struct netlink *netlink, uint32_t index, const struct mac_address *mac,
                     uint32_t mtu, bool bring_up);

/* Has the kernel act on a new carrier now, which it might otherwise delay by a second. */
int netlink_touch_link(struct netlink *netlink, uint32_t index);

int netlink_set_address(struct netlink *netlink, uint32_t index, const struct ip_prefix *address,
                        bool present);

/* A permanent neighbour, marked as our own; a null `mac` removes it. */
int netlink_set_neighbor(struct netlink *netlink, uint32_t index, const struct ip_address *address,
                         const struct mac_address *mac);

/* Has the kernel resolve or confirm a neighbour, as if it had a packet for it. */
int netlink_use_neighbor(struct netlink *netlink, uint32_t index, const struct ip_address *address);

/* Sets or removes a route of our own. */
int netlink_set_route(struct netlink *netlink, const struct kernel_entry *route, bool present);
