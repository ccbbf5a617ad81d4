/*
 * Injected faults. They meet a frame once it has been charged, just before its egress queue, on the
 * worker that owns that queue: so one that waits in a fault is in the buffer, and can cause PFC.
 */
#pragma once

#include "dataplane/inspect/filter.h"
#include "dataplane/inspect/instruments.h"
#include "dataplane/qp/qp_table.h"
#include "lib/random.h"

#define REORDER_FRAMES 64 /* that one fault holds back at once, on each worker */

struct fault_spec {
    enum fault_action action;
    struct portset ports, from;
    bool from_any; /* so that the switch's own frames are meant too */
    uint8_t priorities;
    struct frame_match choice;
    double probability;
    uint64_t seed;
    uint64_t every;
    uint64_t count; /* 0 for no end */
    tick_t time;
    uint64_t distance;
};

struct fault_counters {
    uint64_t matched, hit; /* for a storm, `hit` counts PFC frames */
};

struct fault {
    struct instrument instrument;
    struct fault_spec spec;
    unsigned worker_count;
    uint64_t spent; /* of spec.count, by any worker */
    struct fault_worker {
        _Alignas(CACHE_LINE) struct fault_counters counters;
        uint64_t turn;
        struct random random;
        uint32_t waiting;
        struct rte_mbuf *head, *tail; /* those that are delayed */
        struct reordered_frame {
            struct rte_mbuf *frame;
            struct qp_key flow;
            uint64_t passes_left;
            tick_t due;
        } reordered[REORDER_FRAMES];
    } workers[]; /* by worker */
};

/* For control. Every RoCE frame at every port is hit, until the caller narrows that. */
struct fault_spec fault_spec_of(enum fault_action action);

/*
 * Null if memory ran out. Hand `&fault->instrument` to sw_attach, and at last to
 * instrument_release. When it is detached, the frames that it holds go on at once, in order.
 */
struct fault *fault_new(const struct sw *sw, const struct fault_spec *spec);
struct fault_counters fault_totals(const struct fault *fault);
uint64_t fault_waiting(const struct fault *fault);

/* Whether it has had its `count` of hits, and holds nothing. */
bool fault_is_spent(const struct fault *fault);

/* The priorities on which storms pause a port's peer. */
uint8_t faults_storms(const struct instruments *instruments, unsigned port);

/* For workers. */

/* Takes a frame through the faults, and then to its queue if it is left. */
void faults_pass(struct worker *worker, struct rte_mbuf *frame);

/* Lets frames go on whose time has come. Returns when the next one's will. */
tick_t faults_serve(struct worker *worker);

/* As the worker leaves `old` for its present tables. */
void faults_retire(struct worker *worker, const struct instruments *old);
void faults_count_storm(const struct worker *worker, unsigned port);
void faults_clear_counters(const struct worker *worker);

/* Frees the frames that wait, as the switch is destroyed. */
void faults_release(struct worker *worker);
