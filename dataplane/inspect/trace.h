/*
 * Packet trace: a record of each decision about the next frames that match a filter. A trace record
 * is written by whichever worker has its frame. Control may read it once it has ended, or once the
 * tracer is detached and every worker has adopted that change.
 */
#pragma once

#include "dataplane/inspect/filter.h"
#include "dataplane/inspect/instruments.h"
#include "lib/config/config.h"

#define TRACE_HEADER_BYTES 128

enum trace_end {
    TRACE_OPEN,
    TRACE_SENT,
    TRACE_DROPPED,
    TRACE_CONSUMED,
};

enum trace_charge {
    CHARGED_NOTHING,
    CHARGED_RESERVED,
    CHARGED_SHARED,
    CHARGED_HEADROOM,
};

struct trace_record {
    const struct rte_mbuf *frame; /* null once the record has ended */
    uint8_t end;                  /* enum trace_end */

    tick_t received_at;
    uint16_t ingress;
    uint8_t reader;
    uint32_t length;
    struct headers headers;
    uint8_t bytes[TRACE_HEADER_BYTES]; /* as received */

    struct trace_class {
        bool known, lossless, by_dscp;
        uint8_t priority;
    } class;

    struct trace_way {
        bool known, routed;
        bool flooded, held, fenced; /* `held` is for a neighbour */
        bool tracked;               /* the frame's QP is in the QP table */
        uint8_t reason;             /* enum path_reason, if `tracked` */
        uint8_t choices;
        uint16_t vlan;
        uint16_t egress;         /* MAX_PORTS if flooded or still waiting */
        struct ip_prefix prefix; /* this and `next_hop` have version 0 if unknown */
        struct ip_address next_hop;
        tick_t at;
    } way;

    struct trace_buffer {
        uint8_t charge; /* enum trace_charge */
        bool was_pausing, pausing;
        struct occupancy before; /* in cells */
        uint64_t cell_bytes, held_bytes, limit_bytes;
    } buffer;

    uint8_t faults; /* a bit for each enum fault_action that hit it */

    struct trace_queue {
        bool known, paused, blocked;
        bool was_marked;
        uint8_t owner;
        tick_t at;
        uint64_t ahead_bytes;
    } queue;

    struct trace_exit {
        tick_t at;
        uint16_t port;
        uint8_t reason; /* enum drop_reason */
        bool capable, marked;
        uint64_t queue_bytes;
        struct ramp ramp;
    } exit;
};

struct tracer {
    struct instrument instrument;
    struct frame_filter filter;
    uint32_t capacity;
    uint32_t claimed; /* by any worker; it may run a little past `capacity` */
    struct trace_record records[];
};

/* For control. Takes ownership of the filter's program, even on failure. Null if memory ran out. */
struct tracer *tracer_new(const struct frame_filter *filter, uint32_t capacity);

static inline uint32_t tracer_begun(const struct tracer *tracer)
{
    return (uint32_t)min_u64(READ_ONCE(tracer->claimed), tracer->capacity);
}

static inline bool trace_record_has_ended(const struct trace_record *record)
{
    return __atomic_load_n(&record->end, __ATOMIC_ACQUIRE) != TRACE_OPEN;
}

/* For workers, in pipeline order. Those that take mbufs ignore frames that are not traced. */

struct rx_burst;

struct trace_staged {
    struct trace_record *records[BURST];
};

uint32_t trace_received(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                        unsigned count);
/* These two take a burst of one traced frame. */
void trace_classified(const struct rx_burst *burst);
void trace_decided(const struct rx_burst *burst);
void trace_charged(struct worker *worker, struct rte_mbuf *frame);
void trace_fault(const struct worker *worker, struct rte_mbuf *frame, enum fault_action action);
void trace_queueing(const struct worker *worker, struct rte_mbuf *frame);
void trace_sending(const struct worker *worker, struct rte_mbuf *const *frames, unsigned count,
                   struct trace_staged *staged);
void trace_sent(const struct worker *worker, const struct trace_staged *staged, unsigned count);
void trace_end(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
               enum drop_reason reason);
