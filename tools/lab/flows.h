/* Carries the traffic's transfers over QPs, with a result for each, or else within a server. */
#pragma once

#include <sys/queue.h>

#include "tools/lab/engine/network.h"
#include "tools/lab/fabric/routes.h"
#include "tools/lab/report/results.h"
#include "tools/lab/server_links.h"

struct lab_flow;

/* A QP at both its ends, and the transfers that are posted on it. */
struct lab_connection {
    LIST_ENTRY(lab_connection) link;
    struct flows *flows;
    struct host_qp *qps[2]; /* the sender's first */
    STAILQ_HEAD(, lab_flow) posted;
    struct lab_flow *arriving; /* the first transfer that is not delivered */
    uint64_t completed_bytes;  /* of the transfers that have left `posted` */
};

struct flows {
    struct network *network;
    const struct routes *routes;
    struct traffic *traffic;
    struct timer timer;
    struct timer *forecast_timer; /* set to the traffic's next forecast time; or null */
    LIST_HEAD(, lab_connection) connections;
    struct lab_connection **persistent; /* by the traffic's number */
    struct server_links servers;
    struct flow_result *results; /* in the order of their starts */
    size_t count, capacity;
    uint64_t moving; /* started on a QP, and neither completed nor failed */
    uint64_t failed;
};

/* For every host's spec. */
extern const struct host_callbacks flow_callbacks;

/* Halts the network once flows_are_over. Release it before the network, even if this fails. */
int flows_init(struct flows *flows, struct network *network, const struct routes *routes,
               struct traffic *traffic, struct error *error);
void flows_release(struct flows *flows);

/* When the next transfer starts, or arrives within a server; or TICK_NEVER. */
tick_t flows_next_time(const struct flows *flows);

/* Whether no transfer is active, and none will start. */
bool flows_are_over(const struct flows *flows);

/* Updates `delivered_bytes` of the unfinished flows. */
void flows_update_delivered(struct flows *flows);

/* The oldest transfer that a connection has not completed, or null. */
const struct flow_result *connection_oldest(const struct lab_connection *connection);
