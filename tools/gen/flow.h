/* A running flow: the QPs from one host to another, and their progress. */
#pragma once

#include "tools/gen/config.h"

enum gen_flow_state {
    FLOW_WAITING,
    FLOW_SENDING,
    FLOW_STOPPED, /* cut short, perhaps with frames in flight */
    FLOW_DONE,
    FLOW_FAILED,
};

struct gen_flow {
    const struct gen_flow_config *config;
    enum gen_flow_state state;
    struct host_qp *(*qps)[2]; /* the sender's and the receiver's; null until connected */
    tick_t started_at;
    tick_t completed_at; /* the latest message's last ACK */
    /* Goodput counts what was delivered by the time that the flow completed or was stopped. */
    tick_t measured_at;
    uint64_t measured_bytes;
    bool completed; /* all its bytes are acknowledged */
};

extern const struct host_callbacks gen_flow_callbacks;

/* `next_hops` are those of the sender and of the receiver. The hosts own the QPs. */
int gen_flow_connect(struct gen_flow *flow, struct host *const hosts[2],
                     const struct mac_address *const next_hops[2], struct random *random,
                     struct error *error);
void gen_flow_release(struct gen_flow *flow);

int gen_flow_start(struct gen_flow *flow, tick_t now, struct error *error);

/* Sends its bytes once more. */
int gen_flow_send_step(struct gen_flow *flow, tick_t now, struct error *error);

bool gen_flow_is_busy(const struct gen_flow *flow);

/* Stops sending at once: under heavy loss, go-back-N could take longer to finish than the run. */
void gen_flow_stop(struct gen_flow *flow, tick_t now);

/* Closes a stopped flow once all its frames have arrived; with `rest_is_lost`, at once. */
void gen_flow_close_if_drained(struct gen_flow *flow, bool rest_is_lost);

/* Whether any of its QPs ran out of retries. */
bool gen_flow_has_failed_qp(const struct gen_flow *flow);

/* Notices that a flow has finished or failed. */
void gen_flow_update_state(struct gen_flow *flow, tick_t now);

/* The sender's counters of sending and the receiver's of receiving, added to `sum`. */
void gen_flow_add_counters(const struct gen_flow *flow, struct host_qp_counters *sum);

static inline bool gen_flow_is_over(const struct gen_flow *flow)
{
    return flow->state >= FLOW_DONE;
}
