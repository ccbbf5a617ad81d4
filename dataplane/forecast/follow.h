/* What workers do with an itinerary. Each function needs the tables to have one. */
#pragma once

#include "dataplane/forecast/table.h"
#include "dataplane/paths/oam.h"
#include "dataplane/policy.h"
#include "lib/forecast/trust.h"

#define MAX_TOPOLOGY_QUERIES 16384

struct rx_burst;
struct sw;

/* What a far leaf said. Control may read the rest once it has seen `round`. */
struct topology_reply {
    uint64_t leaf;
    uint64_t digest;
    uint32_t round;
    uint32_t host_mbps;
    uint32_t arrival_plane; /* of the port where the question came in; 0 if it has none */
    uint32_t entry_plane, entry_mbps;
    uint8_t arrival_hops;
    uint8_t entry, entry_count;
};

/* A queue while the frames of a forecast incast pass through it. */
struct incast_ecn {
    tick_t until;
    tick_t measured_at;
    uint64_t queue_bytes; /* then */
    double growth;        /* of the queue, as a share of the port's speed */
    tick_t unpaused_at;
    uint32_t fan_in;
    struct ramp ramp;
};

/* A worker's own. Only the first asks questions. */
struct forecast_state {
    uint32_t round, asked;
    struct incast_ecn incasts[MAX_PORTS][PRIORITIES];
    struct pair_counter tallies[MAX_PAIR_COUNTERS];
    struct topology_reply replies[MAX_TOPOLOGY_QUERIES];
};

/* Answers for the QPs that follow the plan, moves them to the end, and counts the others. */
unsigned forecast_place(const struct policy_call *call, struct placement *placements,
                        unsigned count);

/* Makes a path look as busy as it is planned to be. */
void forecast_add_load(const struct forecast_table *forecast_table,
                       const struct placement *placement, struct path_view *view);

/* Counts the payload of frames that are on their way, for the pairs that have a tally. */
void forecast_count_bytes(struct rx_burst *burst);

/* The ECN watermarks for frames that leave: the queue's own, or those of a forecast incast. */
const struct ramp *incast_ramp(struct worker *worker, const struct departure *departure);

/* Asks a few of the questions, and sets `queries_at`. These three need no itinerary. */
void topology_query_send(struct worker *worker);
void topology_query_fill_reply(const struct worker *worker, unsigned port,
                               const struct ip_address *host, struct oam_msg *echo);
void topology_query_rx_reply(struct worker *worker, const struct oam_msg *echo);

/* The port of a host that is on this leaf and routed, or -1. Control may call this too. */
int port_of_host(const struct sw *sw, const struct tables *tables, const struct ip_address *host);

/* The speed of that port, or else of the first. */
uint32_t host_mbps(const struct sw *sw, const struct tables *tables, const struct ip_address *host);
