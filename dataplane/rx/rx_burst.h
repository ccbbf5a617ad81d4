/* A burst from one port, between being received and being charged. */
#pragma once

#include "dataplane/state.h"

struct arrival {
    struct worker *worker;
    const struct tables *tables;
    struct ingress_counters *counters;
    unsigned port;
    bool irregular; /* a frame is left with an `egress` that is no port */
    bool releasing; /* its frames have waited here, and are older than any that still do */
    bool unfenced;  /* they waited in a fence */
    unsigned placement_count;
    struct placement placements[BURST];
};

/* It is not cleared: most of it is room for placements. */
static inline void arrival_open(struct arrival *arrival, struct worker *worker, unsigned port)
{
    arrival->worker = worker;
    arrival->tables = worker->tables;
    arrival->counters = &worker->rxqs[port]->counters;
    arrival->port = port;
    arrival->irregular = false;
    arrival->releasing = arrival->unfenced = false;
    arrival->placement_count = 0;
}

static inline bool arrival_is_from_fabric(const struct arrival *arrival, struct rte_mbuf *frame)
{
    return interface_is_fabric(arrival->tables, interface_of(arrival->port, meta_of(frame)->vlan));
}

/* These two end a frame's way. They return false, which everywhere here means "it is gone". */

static inline bool arrival_drop(struct arrival *arrival, struct rte_mbuf *frame,
                                enum drop_reason reason)
{
    STAT_ADD(arrival->counters->drops[reason], 1);
    worker_drop(arrival->worker, arrival->port, frame, reason);
    return false;
}

static inline bool arrival_consume(struct arrival *arrival, struct rte_mbuf *frame)
{
    STAT_ADD(arrival->counters->consumed, 1);
    worker_free(arrival->worker, frame);
    return false;
}

/* Charges frames that know their port, and passes them on to its queues. */
void arrival_admit(struct arrival *arrival, struct rte_mbuf **frames, unsigned count);

/* The same for frames that have been charged. */
void arrival_pass(struct arrival *arrival, struct rte_mbuf **frames, unsigned count);
