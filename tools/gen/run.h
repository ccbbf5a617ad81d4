/*
 * One run of rocesw-gen on real devices. The control thread opens, executes and closes it. While it
 * executes, the polling thread owns every field but the atomics.
 */
#pragma once

#include "tools/gen/flow.h"
#include "tools/gen/port.h"

enum gen_run_phase {
    RUN_LINKING,
    RUN_ANNOUNCING,
    RUN_SENDING,
    RUN_DRAINING,
    RUN_OVER,
};

enum gen_run_outcome {
    RUN_COMPLETE,
    RUN_INTERRUPTED,
    RUN_FAILED, /* `diagnosis` says why */
};

struct gen_run {
    const struct gen_config *config;
    const struct notifier *notifier;
    struct gen_port ports[GEN_MAX_HOSTS];
    struct gen_flow *flows;
    struct rte_mempool *pool;
    struct random random;
    bool eal_started;

    atomic_bool interrupted;
    atomic_bool finished;

    enum gen_run_phase phase;
    enum gen_run_outcome outcome;
    struct error diagnosis;
    tick_t opened_at;
    tick_t give_up_at;
    tick_t phase_at; /* when this phase began; while linking, when a link was last down */
    tick_t advanced_at;
    tick_t resolve_at;
    tick_t started_at; /* of traffic, or TICK_NEVER */
    tick_t ended_at;
    uint64_t arrivals; /* RoCE frames received, as of `arrival_at` */
    tick_t arrival_at;
    tick_t longest_stall;
};

/* `run` starts zeroed; close it even if this fails. SIGINT and SIGTERM must already be blocked. */
int gen_run_open(struct gen_run *run, const struct gen_config *config,
                 const struct notifier *notifier, struct error *error);

/* Polls until the run is over, or SIGINT or SIGTERM ends it. Fails only if it cannot begin. */
int gen_run_execute(struct gen_run *run, struct error *error);
void gen_run_close(struct gen_run *run);

void gen_run_block_signals(void);

/* phases.c: moves the run on, and returns when to call again. */
tick_t gen_run_advance(struct gen_run *run, tick_t now);

/* diagnosis.c: adds to `diagnosis` what is holding the run up. */
void gen_run_diagnose(struct gen_run *run, tick_t now);

/* The MAC to which `from` sends for `to`; or null, and in `ask` the address that is unresolved. */
const struct mac_address *gen_run_next_hop(const struct gen_run *run, unsigned from, unsigned to,
                                           const struct ip_address **ask);
