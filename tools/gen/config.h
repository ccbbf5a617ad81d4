/*
 * The configuration of a rocesw-gen run: its checked settings, and the flows that follow from them.
 * Building it opens no device.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/host/host.h"
#include "lib/random.h"

#define GEN_MAX_HOSTS 64
#define GEN_MAX_TRAFFIC 64
#define GEN_MAX_QPS 262144 /* connections in all */

enum gen_pattern {
    PATTERN_INCAST,
    PATTERN_PERMUTATION,
    PATTERN_CONSTANT,
    PATTERN_NONE,
};

/* schema.c documents the fields of the next three structs. */
struct gen_run_config {
    uint64_t cpu;
    unsigned idle; /* enum idle_mode */
    const char *eal;
    uint64_t seed;
    tick_t timeout;
    tick_t connect_timeout;
    tick_t settle;
    tick_t linger;
    tick_t catch_up;
    const char *pcap;
    uint64_t pcap_frames;
};

struct gen_host_config {
    const char *name;
    const char *interface;
    const char *device;
    struct ip_prefix address;
    struct ip_address gateway;      /* of version 0 if there is none */
    struct mac_address gateway_mac; /* zero if it is resolved by ARP or ND */
    bool ipv6;
    bool ask_peers;
    uint64_t vlan;
    uint64_t ring_frames;
    struct host_spec spec;
};

struct gen_traffic_config {
    const char *name;
    unsigned pattern; /* enum gen_pattern */
    const char *senders;
    const char *receivers;
    uint64_t bytes;
    tick_t duration;
    tick_t start;
    tick_t compute; /* between two steps, or SETTING_NONE for one step */
    uint64_t rate_bps;
    uint64_t qps;
    uint64_t message_bytes;
    unsigned verb; /* enum host_verb */
    uint64_t dscp;
    uint64_t priority;
    bool ecn;
};

/* All that one host sends to another under one [traffic] section. */
struct gen_flow_config {
    const struct gen_traffic_config *traffic;
    unsigned ends[2]; /* the indexes of the sender and the receiver */
};

/* Texts point into `ini`. */
struct gen_config {
    struct ini ini;
    struct gen_run_config run;
    struct random random;
    unsigned host_count;
    unsigned traffic_count;
    size_t flow_count;
    uint64_t qp_count;
    struct gen_host_config hosts[GEN_MAX_HOSTS];
    struct gen_traffic_config traffic[GEN_MAX_TRAFFIC];
    struct gen_flow_config *flows;
    uint8_t dscp_priority[DSCP_VALUES];
};

/* Completes a config in which only `ini` is set. Release it whether or not this fails. */
int gen_config_build(struct gen_config *config, struct error *error);
void gen_config_release(struct gen_config *config);

/* Whether two hosts reach each other without a router. */
bool gen_config_on_link(const struct gen_host_config *from, const struct gen_host_config *to);

/*
 * The next hop's MAC. If the config does not give it: null, with the address to resolve in `ask`.
 */
const struct mac_address *gen_config_next_hop(const struct gen_host_config *from,
                                              const struct gen_host_config *to,
                                              const struct ip_address **ask);

/* Adds the flows of one [traffic] section (patterns.c). */
int gen_config_add_flows(struct gen_config *config, const struct gen_traffic_config *traffic,
                         struct error *error);
