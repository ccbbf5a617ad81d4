/*
 * The workers' use of the forecast table: byte counts and incast ECN. Each worker writes its own
 * forecast_state, from which control reads counters. The functions are for workers, and need
 * tables->forecast_table to be set.
 */
#pragma once

#include "dataplane/forecast/table.h"
#include "dataplane/paths/oam.h"
#include "dataplane/policy.h"
#include "lib/forecast/trust.h"

struct rx_burst;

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

/* One for each worker. */
struct forecast_state {
    uint32_t next_stream; /* for plan_announce */
    tick_t again_at;
    struct incast_ecn incasts[MAX_PORTS][PRIORITIES];
    struct pair_counter tallies[MAX_PAIR_COUNTERS];
};

/* Pauses and resumes the hosts that wait for their job's turn. This needs no forecast table. */
void forecast_pause_yielding(struct worker *worker);

/* Adds the payload of forwarded frames to the counters of their host pairs. */
void forecast_count_bytes(struct rx_burst *burst);

/*
 * Returns the queue's ECN ramp, raised by what is about to drain if so many senders have slowed.
 * That lasts for a while after `fan_in` was last above 0. This needs no forecast table.
 */
const struct ramp *draining_ramp(struct worker *worker, const struct departure *departure,
                                 uint32_t fan_in);

/* Returns the ECN ramp for a departure: the queue's own, or that of a forecast incast. */
const struct ramp *incast_ramp(struct worker *worker, const struct departure *departure);
