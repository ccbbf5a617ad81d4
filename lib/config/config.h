/*
 * A switch's configuration: checked whole, with defaults and overrides already resolved.
 * A `struct config` never changes once made, so any thread may read it; a change makes a new one.
 * Failures are a negative errno with "FILE:LINE: cause" in `error`, and leave nothing behind.
 */
#pragma once

#include <stdio.h>

#include "lib/config/setting.h"
#include "lib/net/address.h"
#include "lib/net/wire.h"
#include "lib/tick.h"

#define MAX_PORTS 256
#define MAX_WORKERS 32
#define MAX_ADDRESSES 16 /* on one port or VLAN */
#define MAX_NEXT_HOPS 64 /* of one route */
#define MAX_ROUTES 1000000
#define MAX_NEIGHBORS 65536
#define MAX_ROUTED_VLANS 256
#define MAX_PINS 4096
#define MAX_NAME_BYTES 63
#define PIN_ANY_QP UINT32_MAX

enum idle_mode {
    IDLE_SPIN,
    IDLE_SLEEP,
};

enum slow_path_mode {
    SLOW_PATH_AUTO,
    SLOW_PATH_YES,
    SLOW_PATH_NO,
};

enum trust {
    TRUST_DSCP,
    TRUST_PCP,
};

enum pfc_send {
    PFC_SEND_FRAMES,
    PFC_SEND_BACKPRESSURE,
    PFC_SEND_TUNNEL,
    PFC_SEND_OFF,
};

enum pfc_obey {
    PFC_OBEY_SOFTWARE,
    PFC_OBEY_OFF,
    PFC_OBEY_NIC,
};

enum port_driver {
    PORT_DRIVER_PACKET,
    PORT_DRIVER_XDP,
};

enum lldp_mode {
    LLDP_AUTO,
    LLDP_YES,
    LLDP_NO,
};

enum fabric_mode {
    FABRIC_AUTO,
    FABRIC_YES,
    FABRIC_NO,
};

enum storm_action {
    STORM_OFF,
    STORM_ALERT,
    STORM_DROP,
    STORM_FORWARD,
};

enum policy_kind {
    POLICY_BUFFER,
    POLICY_MARKING,
    POLICY_PATH,
    POLICY_KINDS,
};

/* What the configuration knows of a policy. Its settings are the section [policy NAME]. */
struct policy_schema {
    enum policy_kind kind;
    const char *name;
    const char *help;
    const struct setting *settings; /* or null */
    size_t settings_size;           /* of the struct that they fill */
};

struct policy_catalog {
    const struct policy_schema *const *policies;
    size_t count;
};

struct policy_choice {
    const struct policy_schema *schema;
    const void *settings;
};

/* A probability that is 0 up to `min_bytes`, rises to `probability` at `max_bytes`, then is 1. */
struct ramp {
    bool enabled;
    uint64_t min_bytes;
    uint64_t max_bytes;
    double probability;
};

/* One priority on one port: [priority N], then [port NAME priority N]. */
struct priority_config {
    bool lossless;
    bool strict;
    uint64_t weight;
    uint64_t reserved_bytes;
    double alpha;
    uint64_t headroom_bytes; /* or SETTING_AUTO */
    uint64_t xon_bytes;
    uint64_t xon_offset_bytes; /* or SETTING_AUTO */
    double queue_alpha;
    struct ramp ecn;
    struct ramp wred; /* never enabled on a lossless priority */
};

/* The router's side of a port or a VLAN. */
struct interface_config {
    struct mac_address mac; /* never zero: derived if the file gives none */
    unsigned address_count;
    struct ip_prefix addresses[MAX_ADDRESSES];
};

struct port_config {
    const char *name;
    const char *interface; /* a Linux interface, or null */
    const char *device;    /* a DPDK device, or null */
    unsigned driver;       /* enum port_driver */
    const char *kernel;    /* as written, or null */
    bool enabled;
    bool force_up;
    bool blocked;
    bool drain;
    unsigned fabric;         /* enum fabric_mode */
    uint64_t speed_bps;      /* or SETTING_AUTO, or SETTING_NONE for unlimited */
    uint64_t wire_speed_bps; /* or SETTING_AUTO */
    uint64_t mtu;
    struct interface_config l3;    /* with no address the port is bridged */
    uint64_t vlan;                 /* of untagged frames, or SETTING_NONE, as when routed */
    uint64_t trunk[VLAN_IDS / 64]; /* a bit for each tagged VLAN */
    unsigned trust;                /* enum trust */
    uint64_t default_priority;
    unsigned pfc_send; /* enum pfc_send */
    unsigned pfc_obey; /* enum pfc_obey */
    unsigned lldp;     /* enum lldp_mode */
    tick_t delay;
    tick_t peer_response;         /* or SETTING_AUTO */
    uint64_t peer_headroom_bytes; /* or SETTING_AUTO */
    tick_t tx_backlog;            /* or SETTING_AUTO, or SETTING_NONE for unlimited */
    uint64_t ring_frames;
    uint64_t worker; /* an index below worker_count: `auto` is resolved to port % workers */
    uint64_t rx_queues;
    struct priority_config priorities[PRIORITIES];
    bool wait;
    tick_t emulate_delay;
    tick_t emulate_jitter;
    double emulate_loss;
    /*
     * A running switch's ports keep their indexes, so one that is removed leaves a vacant entry. It
     * is disabled, has no device, address or VLAN, and keeps its name, `worker` and `rx_queues`.
     */
    bool is_vacant;
    char vacant_name[MAX_NAME_BYTES + 1];
};

static inline bool port_emulates_cable(const struct port_config *port)
{
    return port->emulate_delay || port->emulate_jitter || port->emulate_loss > 0;
}

struct vlan_config {
    uint16_t id;
    struct interface_config l3;
};

/* The link of a link-local address, as in fe80::2%ZONE: a port's name, or vlanN. Or empty. */
struct address_zone {
    char text[MAX_NAME_BYTES + 1];
};

struct route_config {
    struct ip_prefix prefix;            /* host bits are zero */
    unsigned next_hop_count;            /* 0 for `drop` */
    const struct ip_address *next_hops; /* distinct and not our own; maybe on no connected subnet */
    const struct address_zone *zones;   /* of each next hop, or null if none has one */
};

struct neighbor_config {
    struct ip_address address; /* not the switch's own; maybe on no connected subnet */
    struct mac_address mac;
    const char *zone; /* as in struct address_zone, or null */
};

struct pin {
    struct ip_address source;
    struct ip_address destination;
    struct ip_address next_hop; /* version 0 if the pin names `port` */
    uint32_t port;
    uint32_t qp; /* or PIN_ANY_QP */
};

/* The addresses on which the switch listens for forecasts. */
struct listen_list {
    bool ports; /* on every address of the routed ports and VLANs */
    unsigned count;
    struct ip_address addresses[MAX_ADDRESSES];
};

struct config {
    /* [switch] */
    const char *name;
    const char *socket;
    unsigned worker_count;
    int worker_cpus[MAX_WORKERS]; /* -1 for `auto` */
    unsigned idle;                /* enum idle_mode */
    const char *eal;              /* or null */
    tick_t stall;
    uint64_t hash_seed; /* or SETTING_AUTO */
    unsigned slow_path; /* enum slow_path_mode */
    const char *netns;  /* or null */
    tick_t neighbor_wait;

    struct {
        uint64_t size_bytes; /* or SETTING_AUTO */
        uint64_t cell_bytes;
        uint64_t descriptors;           /* or SETTING_AUTO */
        uint64_t shared_headroom_bytes; /* 0: headroom is private */
    } buffer;

    struct {
        tick_t dead_after; /* or SETTING_AUTO */
    } paths;

    struct {
        tick_t ageing;
    } bridge;

    struct {
        uint64_t capacity;
        tick_t ageing;
    } qps;

    struct {
        unsigned action; /* enum storm_action */
        tick_t detection;
        tick_t restoration; /* `auto` is resolved to twice the detection time */
        tick_t poll;
    } watchdog;

    struct {
        bool enabled;
        struct listen_list listen;
        uint64_t port;
        const char *key_file; /* null only if not enabled */
        uint64_t rate;
        tick_t max_age;
        tick_t clock_skew;
        bool take_turns;
        bool watermarks;
    } listener; /* [forecast] */

    struct policy_choice policies[POLICY_KINDS];
    uint8_t dscp_priority[DSCP_VALUES];
    uint8_t pcp_priority[PRIORITIES];

    unsigned port_count;
    const struct port_config *ports; /* in the order of their first mention; some may be vacant */
    unsigned vlan_count;
    const struct vlan_config *vlans; /* those that have an address */
    size_t route_count;
    const struct route_config *routes; /* the same pointer after a change to another section */
    size_t neighbor_count;
    const struct neighbor_config *neighbors; /* sorted by ip_compare */
    size_t pin_count;
    const struct pin *pins; /* see pins.h */
};

/*
 * Lays files, text and `set` words over one another in order, and checks only the result.
 * `catalog` must outlive the configuration.
 */
int config_build(const struct ini_source *sources, size_t count,
                 const struct policy_catalog *catalog, struct config **config, struct error *error);

/* As config_build, from files. */
int config_load(const char *const *paths, size_t count, const struct policy_catalog *catalog,
                struct config **config, struct error *error);

/* As config_load, from text in memory. `name` stands for the file in errors. */
int config_parse(const char *name, const char *text, const struct policy_catalog *catalog,
                 struct config **config, struct error *error);

/*
 * Makes `base` with one change, from the words after `set`: "port", "a", "priority", "3",
 * "ecn_min=50KB"... An empty value removes the key. With `live`, it refuses what needs a restart,
 * adds a port that is given an interface or a device, and removes one whose own is taken away.
 */
int config_change(const struct config *base, const char *const *words, size_t count, bool live,
                  struct config **config, struct error *error);

/* Several live changes, in order, of which only the result is checked. */
int config_change_all(const struct config *base, const struct ini_source *changes, size_t count,
                      struct config **config, struct error *error);

/* A key as some source wrote it, or null if none did. `section` is in its one spelling. */
const char *config_written(const struct config *config, const char *section, const char *key);

/* The index of the port that a command names, in any case. */
int config_find_port(const struct config *config, const char *name, unsigned *port,
                     struct error *error);

static inline bool config_has_port(const struct config *config, unsigned port)
{
    return port < config->port_count && !config->ports[port].is_vacant;
}

/* The ports that are not vacant. */
unsigned config_count_ports(const struct config *config);

/* Whether the same indexes have a port in both. */
bool config_same_ports(const struct config *a, const struct config *b);

/* Refuses to go from `running` to `next` if that needs a restart. Both have the same catalog. */
int config_check_live(const struct config *running, const struct config *next, struct error *error);

/* Likewise, for files. It names every cause, and tells `overflow` of those past the error's end. */
int config_check_restarts(const struct config *running, const struct config *next,
                          const struct notifier *overflow, struct error *error);

void config_free(struct config *config);

/*
 * Fails with the place where `key` was set in front of the message, or its section's place if
 * the key was not. `section` is as in a file, without brackets: "port host1 priority 3".
 */
int config_blame(const struct config *config, const char *section, const char *key,
                 struct error *error, const char *format, ...) PRINTF_LIKE(5, 6);

/*
 * Calls `visit` for each setting in force, section by section, with its value as in a file.
 * [port NAME priority N] gives only what it overrides. `is_default` means that no source set the
 * key. The keys load back to the same configuration, with or without the defaults, as long as
 * every [port NAME] keeps its header.
 */
void config_visit(const struct config *config,
                  void (*visit)(void *context, const char *section, const char *key,
                                const char *value, bool is_default),
                  void *context);

/* Values are as in a file. Null is none, as of a route that is added or removed. */
struct config_difference {
    const char *section, *key, *before, *after;
};

/*
 * Calls `visit` for each setting whose value in force differs, between configurations that need no
 * restart. What a port inherits is told once, under [priority N].
 */
void config_compare(const struct config *before, const struct config *after,
                    void (*visit)(void *context, const struct config_difference *difference),
                    void *context);

/* Whether both set the same keys to the same text, and so behave identically. */
bool config_reads_alike(const struct config *a, const struct config *b);

/*
 * Writes one file that loads to the same configuration. It holds only the keys that some source
 * set, so that whatever is `auto`, derived or inherited stays so.
 */
void config_write(const struct config *config, FILE *out);

/* Calls `visit` for each key that `set` could change, for completion. */
void config_visit_live_keys(const struct config *config,
                            void (*visit)(void *context, const char *section,
                                          const struct setting *setting),
                            void *context);

/* Writes the reference tables of docs/configuration.md. */
void config_print_reference(const struct policy_catalog *catalog, FILE *out);
