/* The table of the host's connected QPs, which announces them to the switches. */
#pragma once

#include <sys/types.h>

#include "lib/forecast/forecast.h"
#include "lib/forecast/rocesw-forecast.h"
#include "tools/agent/verbs_event.h"

#define AGENT_MAX_QPS 65536

/* Each QP is announced again once in this many calls of agent_qp_table_resend. */
#define AGENT_RESEND_PERIOD 50

/* The caller sets `client` and `quiet`, and zeroes the rest. */
struct agent_qp_table {
    struct rocesw_client *client;
    bool quiet;
    int last_failure;
    unsigned turn;
    bool reported_failure; /* a warning was printed in this resend period */
    size_t count;
    struct agent_qp {
        uint32_t process;
        uint64_t handle;
        struct forecast_qp qp;
    } entries[AGENT_MAX_QPS];
};

/* `argument` is a struct agent_qp_table. */
void agent_qp_table_update(void *argument, const struct verbs_event *event);

/* The local address of most of a process's QPs, or null. `argument` is a struct agent_qp_table. */
const struct ip_address *agent_qp_table_address(void *argument, pid_t process);

/* Announces a share of the QPs again, for a switch that lost a datagram or has restarted. */
void agent_qp_table_resend(struct agent_qp_table *table);
