/*
 * The private data behind a `struct config`, and the steps that build it. Only the building thread
 * writes it. Other folders use config.h.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/config/schema.h"

/* [priority N], before any port's overrides. */
struct priority_section {
    struct priority_config priority; /* first, so that one table of offsets serves both */
    uint64_t dscp;                   /* a bit for each code point */
    uint64_t pcp;
};

/* An interface's address. */
struct connected_subnet {
    struct ip_prefix subnet;
    struct ip_address address;
    const struct ini_entry *entry;
};

/* The routes or the neighbours, shared among configurations until their section changes. */
struct shared_table {
    atomic_uint holders;
    size_t count;
    max_align_t items[];
};

struct store {
    struct config config; /* first: see store_of */
    struct ini ini;       /* owns the strings of `config` */
    const struct policy_catalog *catalog;
    atomic_uint holders;
    const struct store *base;     /* while it is being built: what it is a change of, or null */
    bool settings_only;           /* while it is being built: see config_change_settings */
    const struct config *running; /* likewise: whose ports keep their indexes here, or null */
    bool removes_ports;           /* likewise: sections of `base` are gone */

    const char *policy_names[POLICY_KINDS];
    char *default_socket;
    void **policy_settings; /* of each policy in the catalog, chosen or not */
    struct priority_section priorities[PRIORITIES];
    uint8_t overridden; /* the priorities that some [port NAME priority N] names */
    struct port_config *ports;
    struct vlan_config *vlans;
    struct connected_subnet *connected; /* sorted by subnet */
    size_t connected_count;
    struct shared_table *routes;
    struct shared_table *neighbors;
    struct pin *pins;
};

static inline const struct store *store_of(const struct config *config)
{
    return (const struct store *)config;
}

static inline const struct ini_entry *store_entry(const struct store *store, const char *section,
                                                  const char *key)
{
    return ini_find(ini_section(&store->ini, section), key);
}

/* The steps, in order. Each relies on those before it, and config_free undoes any part of them. */
int resolve_switch(struct store *store, struct error *error);
int resolve_policies(struct store *store, struct error *error);
int resolve_priorities(struct store *store, struct error *error);
int resolve_ports(struct store *store, struct error *error);
int resolve_vlans(struct store *store, struct error *error);
int resolve_pins(struct store *store, struct error *error);
int resolve_routing(struct store *store, struct error *error);

/* Whether the store has a base, and shares every section of this kind with it. */
bool store_shares_kind(const struct store *store, enum section_kind kind);

int resolve_port_priorities(const struct store *store, struct port_config *port,
                            struct error *error);

/* Removes the sections of each port whose interface or device a change has taken away. */
void store_remove_detached_ports(struct store *store);

/* The port of that name, in any case, or null. It looks at `likely_index` first. */
const struct port_config *port_named(const struct config *config, const char *name,
                                     unsigned likely_index);

/* Fails with "there is no [port NAME]", and a near name. */
int store_no_such_port(const struct store *store, const char *name, struct error *error);

void shared_table_release(struct shared_table *table);
