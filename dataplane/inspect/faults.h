/*
 * Fault injection. Faults apply to a frame after admission, just before its egress queue, on the
 * worker that owns that queue. So a frame that a fault holds is charged to the buffer, and can
 * cause XOFF.
 *
 * Control creates a fault and reads its counters. Each worker writes its own fault_worker, and all
 * add to `spent` atomically.
 */
#pragma once

#include "dataplane/inspect/filter.h"
#include "dataplane/inspect/instruments.h"
#include "dataplane/qp/qp_table.h"
#include "lib/random.h"

#define REORDER_FRAMES 64 /* the most that one fault holds at once, on each worker */

struct fault_spec {
    enum fault_action action;
    struct portset ports, from;
    bool from_any; /* ignore `from`, and include the switch's own frames */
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
        uint64_t match_count;
        struct random random;
        uint32_t waiting;
        struct rte_mbuf *head, *tail; /* the delayed frames */
        struct reordered_frame {
            struct rte_mbuf *frame;
            struct qp_key flow;
            uint64_t passes_left;
            tick_t due;
        } reordered[REORDER_FRAMES];
    } workers[]; /* by worker */
};

/* For control: a spec that hits every RoCE frame at every port, for the caller to narrow. */
struct fault_spec fault_spec_of(enum fault_action action);

/*
 * Null if memory ran out. Pass `&fault->instrument` to sw_attach, and finally to
 * instrument_release. When a fault is detached, the frames that it holds are released at once, in
 * order.
 */
struct fault *fault_new(const struct sw *sw, const struct fault_spec *spec);
struct fault_counters fault_totals(const struct fault *fault);
uint64_t fault_waiting(const struct fault *fault);

/* Whether the fault has reached its `count` of hits, and holds no frame. */
bool fault_is_spent(const struct fault *fault);

/* The priorities on which storms pause a port's peer. */
uint8_t faults_storms(const struct instruments *instruments, unsigned port);

/* For workers. */

/* Applies every fault to a frame, and enqueues it unless it is dropped or held. */
void faults_pass(struct worker *worker, struct rte_mbuf *frame);

/* Releases the held frames that are due. Returns when the next is due. */
tick_t faults_serve(struct worker *worker);

/* Releases the frames of faults that are in `old` but not in the worker's new tables. */
void faults_retire(struct worker *worker, const struct instruments *old);
void faults_count_storm(const struct worker *worker, unsigned port);
void faults_clear_counters(const struct worker *worker);

/* Frees the frames that wait, as the switch is destroyed. */
void faults_release(struct worker *worker);
