/* A host's private state, for the files of this folder only. One thread owns a host. */
#pragma once

#include <sys/queue.h>

#include "lib/host/discovery.h"
#include "lib/host/frame.h"
#include "lib/host/pfc.h"
#include "lib/host/reorder.h"

#define NOT_IN_HEAP UINT32_MAX

#define QP_COUNT(qp, counter, amount)                                                              \
    ((qp)->counters.counter += (amount), (qp)->host->counters.qps.counter += (amount))

/* A posted message and its repeats. */
struct work_request {
    STAILQ_ENTRY(work_request) link;
    uint64_t start; /* of the first copy that is not complete */
    uint64_t end;
    uint64_t cookie;
    uint32_t bytes;  /* of each copy */
    uint32_t frames; /* likewise */
    enum host_verb verb;
};

/* The sending half of a QP. Positions are PSNs that never wrap: acked <= next <= sent <= end. */
struct requester {
    uint64_t acked; /* all before it is acknowledged */
    uint64_t next;
    uint64_t sent;  /* all before it has been sent at least once */
    uint64_t end;   /* of what is posted */
    uint64_t asked; /* just past the last frame of this pass that asked for an ACK */
    uint64_t repeat_next, repeat_end; /* what a selective NAK has asked for, which goes first */
    STAILQ_HEAD(, work_request) requests;
    struct work_request *current; /* holds `next`; null when that is past them all */
    uint32_t frame_index;         /* of `next` in its message */
    uint32_t heap_index;          /* the index in its txq's heap, or NOT_IN_HEAP */
    tick_t ready_at;              /* when its rate allows another frame */
    tick_t timer_due;             /* on its txq's clock, which stops for pauses and stalls */
    TAILQ_ENTRY(host_qp) timer_link;
    uint16_t pass;
    uint8_t timeouts; /* since the last progress */
    bool timing;
    bool stopped;
    bool failed; /* and so stopped too */
};

/* The receiving half of a QP. ACKs are cumulative, so at most one is pending. */
struct responder {
    uint32_t expected_psn;
    uint32_t messages;
    uint64_t message_bytes; /* so far */
    uint32_t latest_psn;    /* with latest_pass: of the frames received, the one sent last */
    uint8_t latest_pass;
    bool gap_reported;
    bool ack_pending;
    bool ack_is_nak;
    bool ack_has_becn;
    bool cnp_pending;
    tick_t may_notify_at;
    struct reorder_window *early; /* null until a frame has been taken beyond a gap */
    tick_t may_nak_at;            /* with `early`: again for the same gap */
    TAILQ_ENTRY(host_qp) ack_link;
    TAILQ_ENTRY(host_qp) cnp_link;
};

struct host_qp {
    struct host *host;
    uint32_t number;
    bool connected;
    bool fixed_rate;
    uint8_t traffic_class;
    uint8_t priority;
    uint8_t ack_traffic_class;
    uint8_t ack_priority;
    struct roce_template template;
    struct requester requester;
    struct responder responder;
    struct host_qp_counters counters;
    struct dcqcn dcqcn;
    void *owner;
};

TAILQ_HEAD(host_qp_list, host_qp);

struct arbiter_entry {
    tick_t at;
    struct host_qp *qp;
};

/* One priority's work. */
struct host_txq {
    struct arbiter_entry *heap; /* QPs with data to send: a heap, earliest first */
    uint32_t heap_count;
    uint32_t heap_capacity; /* at least qp_count, so that arbiter_add cannot fail */
    uint32_t qp_count;
    struct host_qp_list acks;
    struct host_qp_list timers; /* every timeout is as long, so the oldest is due first */
};

struct host {
    /* Each has a bit for every txq with such work. */
    uint8_t txqs_with_data;
    uint8_t txqs_with_acks;
    uint8_t txqs_with_timers;
    uint8_t cnp_priority;
    uint16_t cnp_identification;
    pace_t pace;
    tick_t line_free_at;
    tick_t timer_at; /* no later than the first timeout */
    tick_t stalled;
    struct host_qp_list cnps;

    struct host_qp **slots; /* by the low bits of the number; never more than half full */
    uint32_t slot_mask;
    uint32_t qp_count;
    uint32_t next_qp_number;

    struct host_spec spec;
    struct host_counters counters;
    struct host_pfc pfc;
    struct host_txq txqs[PRIORITIES];
    uint8_t dscp_priority[DSCP_VALUES];
    struct discovery discovery;
};

static inline struct host_qp *host_find_qp(const struct host *host, uint32_t number)
{
    struct host_qp *qp = host->slots[number & host->slot_mask];

    return qp && qp->number == number ? qp : NULL;
}

/* arbiter.c: which QP sends next. */
int arbiter_reserve(struct host_txq *txq, struct error *error);
void arbiter_add(struct host_qp *qp);
void arbiter_remove(struct host_qp *qp);
void arbiter_postpone(struct host_qp *qp); /* after its ready_at has grown */

/* timers.c: ACK timeouts. */
void ack_timer_restart(struct host_qp *qp, tick_t now);
void ack_timer_stop(struct host_qp *qp);
void ack_timers_update(struct host *host); /* after a txq's clock has stopped or started */
void ack_timers_run(struct host *host, tick_t now);

/* requester.c. The frame is taken to start at `start`, which is `now` unless catching up. */
uint32_t requester_transmit(struct host_qp *qp, uint8_t *frame, tick_t start, tick_t now);
void requester_receive_ack(struct host_qp *qp, const uint8_t *bth, tick_t now);
void requester_receive_notification(struct host_qp *qp, tick_t now);
void requester_time_out(struct host_qp *qp, tick_t now);

/* responder.c */
void responder_receive(struct host_qp *qp, const uint8_t *frame, const struct headers *headers,
                       tick_t now);
uint32_t responder_transmit_ack(struct host_qp *qp, uint8_t *frame);
uint32_t responder_transmit_cnp(struct host_qp *qp, uint8_t *frame);
void responder_release(struct host_qp *qp);
