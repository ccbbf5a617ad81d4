/*
 * A fabric's topology: nodes, and the cables between them. Nodes are numbered as in ns-3's files.
 * Cable n has the ends 2n and 2n + 1, so the far end of `end` is `end ^ 1`.
 */
#pragma once

#include "lib/config/ini.h"
#include "lib/net/address.h"
#include "lib/tick.h"

#define FABRIC_MAX_HOSTS 65536
#define FABRIC_MAX_SWITCHES 4096
#define FABRIC_MAX_LINKS 262144
#define FABRIC_MIN_SPEED "100K"
#define FABRIC_MAX_SPEED "1600G"
#define FABRIC_MAX_SERVER_SPEED "100T"
#define FABRIC_MAX_DELAY "100ms"

/* A switch's role is its distance from the nearest host. */
enum role {
    ROLE_HOST,
    ROLE_LEAF,
    ROLE_SPINE,
    ROLE_CORE, /* three hops or more */
    ROLES,
};

extern const char *const role_names[ROLES];

struct fabric_name {
    char text[32];
};

/* A host is one GPU and its NIC. */
struct fabric_server {
    uint32_t number; /* from 1 to the number of hosts; 0 for a host that is alone in its server */
    uint64_t speed_bps; /* at which this GPU sends to the others */
    tick_t delay;       /* from it to another */
};

struct fabric_node {
    struct fabric_name name; /* its role and a number: leaf0 */
    enum role role;
    uint32_t index; /* in `hosts` or in `switches` */
    uint32_t port_count;
    const uint32_t *ends; /* by port; a host has one */
    uint32_t
        id; /* as users number it. It differs only for switches, after nodes that are left out */
    struct fabric_server server;
};

struct fabric_end {
    uint32_t node;
    uint16_t port;
};

struct fabric_link {
    struct fabric_end ends[2];
    uint16_t cable; /* counts from 1 among parallel cables; 0 if it is the only one */
    uint64_t speed_bps;
    tick_t delay;
    double error_rate; /* the share of frames that are lost */
    bool capture;
    uint32_t pooled; /* in an ideal fabric: how many further links it stands for */
};

struct fabric {
    struct fabric_node *nodes;
    struct fabric_link *links;
    uint32_t *hosts;    /* nodes */
    uint32_t *switches; /* nodes, the leaves first */
    uint32_t node_count, link_count, host_count, switch_count, leaf_count;
    bool ipv6, is_ideal;
    tick_t reconvergence;
    unsigned leaf_address_bits; /* each leaf has 2^this addresses */
    uint32_t *all_ends;
};

/*
 * Reads [fabric] and each [link A B]. `topology_path`, if not null, replaces the shape. Release
 * the fabric, which starts zeroed, whether or not this fails.
 */
int fabric_load(struct fabric *fabric, const struct ini *ini, const char *topology_path,
                const struct notifier *warnings, struct error *error);
void fabric_release(struct fabric *fabric);

static inline const struct fabric_end *fabric_end(const struct fabric *fabric, uint32_t end)
{
    return &fabric->links[end / 2].ends[end % 2];
}

static inline const struct fabric_node *fabric_node_at(const struct fabric *fabric, uint32_t end)
{
    return &fabric->nodes[fabric_end(fabric, end)->node];
}

/* A port is named after the node that it faces: spine1, or spine1.2 for a parallel cable. */
struct fabric_name fabric_port_name(const struct fabric *fabric, uint32_t end);

/* Each cable is a subnet of four addresses, and the hosts of a leaf share a block. */
struct ip_prefix fabric_address(const struct fabric *fabric, uint32_t end);
struct mac_address fabric_mac(uint32_t end);

/* The prefix that covers 2^`bits` leaves from `first`, which is a multiple of that number. */
struct ip_prefix fabric_leaf_prefix(const struct fabric *fabric, uint32_t first, unsigned bits);
