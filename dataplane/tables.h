/*
 * The snapshot of settings, routes and link state that control publishes to the workers by RCU. A
 * `struct tables` never changes once it is published. A worker adopts the newest between two
 * bursts, so it sees a change whole or not at all, and stores its generation. Control frees old
 * tables once every worker has stored a later generation. Only control uses `older` and the
 * reference counts.
 */
#pragma once

#include "dataplane/inspect/instruments.h"
#include "dataplane/l2/fdb.h"
#include "dataplane/l3/fib.h"
#include "dataplane/policy.h"

/* What is derived from one configuration. Tables that differ only in links or routes share it. */
struct config_tables {
    unsigned users;
    struct config *config;
    struct buffer_profile *profile;
};

struct port_status {
    bool up;                   /* it has a link, and is enabled */
    bool is_enabled;           /* by its setting, and its tap has not been shut down */
    uint8_t rx_discards;       /* priorities that it drops on arrival */
    uint8_t storm_drop;        /* priorities that the watchdog drops, in both directions */
    uint8_t storm_forward;     /* priorities whose XOFF the watchdog ignores */
    uint8_t asked_pause;       /* priorities that the `pause` command holds in XOFF */
    uint8_t forced_pause;      /* `asked_pause`, and the priorities of injected storms */
    uint32_t up_generation;    /* when it last came up */
    uint32_t added_generation; /* when a port last took this index */
};

struct tables {
    uint32_t generation;       /* from 1 */
    uint32_t clears;           /* from 1; a worker clears its counters when this changes */
    uint32_t ports_generation; /* when a port was last added or removed */
    bool has_cables;           /* some port emulates one */
    const struct config *config;
    union {
        const struct buffer_profile *profile;
        const struct buffer_profile *plan; /* the name by which released policies know it */
    };
    struct fib *fib;
    const struct fdb *fdb;                 /* the switch's own, which does change */
    struct forecast_table *forecast_table; /* or null */
    struct config_tables *setup;
    void *policy_states[POLICY_KINDS]; /* the first worker's; the others follow by the stride */
    size_t policy_strides[POLICY_KINDS];
    struct tables *older;             /* control's list of the tables not yet freed */
    uint64_t vlans_up[VLAN_IDS / 64]; /* a bit for each VLAN that has a port up */
    struct instruments instruments;
    struct port_status ports[];
};

struct sw;

/* For control: frees the tables that no worker can still be reading. */
void tables_reclaim(struct sw *sw);
/* For control: frees all tables. The workers must have stopped. */
void tables_release(struct sw *sw);

static inline const struct policy *tables_policy(const struct tables *tables, enum policy_kind kind)
{
    return (const struct policy *)tables->config->policies[kind].schema;
}

static inline bool interface_is_up(const struct tables *tables, unsigned interface)
{
    unsigned vlan = interface_vlan(interface);

    return vlan ? tables->vlans_up[vlan / 64] >> vlan % 64 & 1 : tables->ports[interface].up;
}

static inline bool hop_is_up(const struct tables *tables, const struct hop *hop)
{
    return interface_is_up(tables, interface_of(hop->port, hop->vlan));
}

#define NO_PORT MAX_PORTS

/* The port by which frames to a next hop leave, or NO_PORT if its VLAN floods them. */
static inline unsigned hop_known_port(const struct tables *tables, const struct hop *hop)
{
    if (LIKELY(!hop->vlan))
        return hop->port;

    const int port = fdb_find(tables->fdb, hop->macs, hop->vlan);
    return port >= 0 && carries_vlan(&tables->config->ports[port], hop->vlan) ? (unsigned)port
                                                                              : NO_PORT;
}

/* For estimates: port 0 stands for one that is not known. */
static inline unsigned hop_port(const struct tables *tables, const struct hop *hop)
{
    return hop_known_port(tables, hop) % NO_PORT;
}

static inline bool hop_is_drained(const struct tables *tables, const struct hop *hop)
{
    const unsigned port = hop_known_port(tables, hop);

    return port != NO_PORT && tables->config->ports[port].drain;
}

/* Whether the interface faces another switch rather than hosts. */
static inline bool interface_is_fabric(const struct tables *tables, unsigned interface)
{
    if (interface < MAX_PORTS && tables->config->ports[interface].fabric != FABRIC_AUTO)
        return tables->config->ports[interface].fabric == FABRIC_YES;
    return interface < INTERFACES && tables->fib->gateways[interface / 64] >> interface % 64 & 1;
}

static inline bool frame_is_from_fabric(const struct tables *tables, struct rte_mbuf *frame)
{
    return interface_is_fabric(tables, interface_of(meta_of(frame)->ingress, meta_of(frame)->vlan));
}

/* The priorities whose frames a port discards rather than sends. */
static inline uint8_t port_discards(const struct port_status *status)
{
    return status->up ? status->storm_drop : UINT8_MAX;
}

static inline enum drop_reason port_discard_reason(const struct port_status *status)
{
    return status->up ? DROP_WATCHDOG : DROP_LINK_DOWN;
}
