/*
 * The workers' use of the forecast table: planned paths, byte counts, incast ECN and topology
 * queries. Each worker writes its own forecast_state, from which control reads counters and
 * replies. Unless its comment says otherwise, a function is for workers, and needs
 * tables->forecast_table to be set.
 */
#pragma once

#include "dataplane/forecast/table.h"
#include "dataplane/paths/oam.h"
#include "dataplane/policy.h"
#include "lib/forecast/trust.h"

#define MAX_TOPOLOGY_QUERIES 16384

struct rx_burst;
struct sw;

/* A far leaf's reply to a topology query. `round` is written last, so control reads it first. */
struct topology_reply {
    uint64_t leaf;
    uint64_t digest;
    uint32_t round;
    uint32_t host_mbps;
    uint32_t arrival_plane; /* of the query's ingress port; 0 if that has none */
    uint32_t entry_plane, entry_mbps;
    uint8_t arrival_hops;
    uint8_t entry, entry_count;
};

/* An egress queue's marking state while a forecast incast passes through it. */
struct incast_ecn {
    tick_t until;
    tick_t measured_at;
    uint64_t queue_bytes; /* at `measured_at` */
    double growth;        /* of the queue, as a share of the port's speed */
    tick_t unpaused_at;
    uint32_t fan_in;
    struct ramp ramp;
};

/* One for each worker. Only worker 0 sends topology queries. */
struct forecast_state {
    uint32_t round, queries_sent;
    struct incast_ecn incasts[MAX_PORTS][PRIORITIES];
    struct pair_counter tallies[MAX_PAIR_COUNTERS];
    struct topology_reply replies[MAX_TOPOLOGY_QUERIES];
};

/*
 * Answers the placements of QPs that follow the plan, and moves those to the end of the array.
 * Returns how many are left for the policy.
 */
unsigned forecast_place(const struct policy_call *call, struct placement *placements,
                        unsigned count);

/* Raises a path view's loads to those that the plan has reserved. */
void forecast_add_load(const struct forecast_table *forecast_table,
                       const struct placement *placement, struct path_view *view);

/* Adds the payload of forwarded frames to the counters of their host pairs. */
void forecast_count_bytes(struct rx_burst *burst);

/* Returns the ECN ramp for a departure: the queue's own, or that of a forecast incast. */
const struct ramp *incast_ramp(struct worker *worker, const struct departure *departure);

/* Sends a few topology queries, and sets `queries_at`. These three need no forecast table. */
void topology_query_send(struct worker *worker);
void topology_query_fill_reply(const struct worker *worker, unsigned port,
                               const struct ip_address *host, struct oam_msg *echo);
void topology_query_rx_reply(struct worker *worker, const struct oam_msg *echo);

/* The port of a host that is on this leaf and routed, or -1. Control may call this too. */
int port_of_host(const struct sw *sw, const struct tables *tables, const struct ip_address *host);

/* The speed of the host's port, or of port 0 if the host is not on this leaf. For any thread. */
uint32_t host_mbps(const struct sw *sw, const struct tables *tables, const struct ip_address *host);
