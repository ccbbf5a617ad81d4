#include "tools/gen/flow.h"

#include <stdlib.h>

static void on_completed(struct host_qp *qp, uint64_t cookie, tick_t now)
{
    (void)cookie;
    ((struct gen_flow *)host_qp_owner(qp))->completed_at = now;
}

const struct host_callbacks gen_flow_callbacks = {.completed = on_completed};

int gen_flow_connect(struct gen_flow *flow, struct host *const hosts[2],
                     const struct mac_address *const next_hops[2], struct random *random,
                     struct error *error)
{
    const struct gen_traffic_config *traffic = flow->config->traffic;
    struct host_path path = {
        .next_hop = *next_hops[0],
        .dscp = (uint8_t)traffic->dscp,
        .ecn = traffic->ecn,
        .max_bps = traffic->rate_bps / traffic->qps,
        .fixed_rate = traffic->pattern == PATTERN_CONSTANT,
    };
    int result = 0;

    flow->qps = calloc(traffic->qps, sizeof(*flow->qps));
    if (!flow->qps)
        return error_no_memory(error);
    for (uint64_t i = 0; i < traffic->qps && !result; i++) {
        path.send_psn = random_u64(random) & BTH_24_BITS;
        result = host_qp_pair(hosts, &path, next_hops[1], flow, flow->qps[i], error);
    }
    if (result)
        gen_flow_release(flow);
    return result;
}

void gen_flow_release(struct gen_flow *flow)
{
    free(flow->qps);
    flow->qps = NULL;
}

/* Everything is posted at once: a shallow queue of messages would act as a window. */
static int post_share(const struct gen_traffic_config *traffic, struct host_qp *qp, uint64_t bytes,
                      tick_t now, struct error *error)
{
    uint64_t whole = traffic->bytes ? bytes / traffic->message_bytes : HOST_MAX_REPEATS;
    struct host_message messages = {traffic->verb, traffic->message_bytes, .repeats = whole - 1};
    struct host_message rest = {traffic->verb, .bytes = bytes % traffic->message_bytes};
    int result = whole ? host_qp_post(qp, &messages, now, error) : 0;

    return result || !rest.bytes ? result : host_qp_post(qp, &rest, now, error);
}

int gen_flow_send_step(struct gen_flow *flow, tick_t now, struct error *error)
{
    const struct gen_traffic_config *traffic = flow->config->traffic;
    int result = 0;

    for (uint64_t i = 0; i < traffic->qps && !result; i++) {
        uint64_t share = traffic->bytes / traffic->qps + (i < traffic->bytes % traffic->qps);

        result = post_share(traffic, flow->qps[i][0], share, now, error);
    }
    return result;
}

int gen_flow_start(struct gen_flow *flow, tick_t now, struct error *error)
{
    flow->state = FLOW_SENDING;
    flow->started_at = now;
    return gen_flow_send_step(flow, now, error);
}

static void measure(struct gen_flow *flow, tick_t at)
{
    struct host_qp_counters counters = {0};

    gen_flow_add_counters(flow, &counters);
    flow->measured_at = at;
    flow->measured_bytes = counters.delivered_bytes;
}

void gen_flow_stop(struct gen_flow *flow, tick_t now)
{
    if (flow->state == FLOW_WAITING)
        flow->state = FLOW_DONE;
    if (flow->state != FLOW_SENDING)
        return;
    measure(flow, now);
    flow->state = FLOW_STOPPED;
    for (uint64_t i = 0; i < flow->config->traffic->qps; i++)
        host_qp_stop(flow->qps[i][0]);
}

void gen_flow_close_if_drained(struct gen_flow *flow, bool rest_is_lost)
{
    struct host_qp_counters counters = {0};

    if (flow->state != FLOW_STOPPED)
        return;
    gen_flow_add_counters(flow, &counters);
    if (!rest_is_lost && counters.data_received < counters.data_sent)
        return;
    flow->state = gen_flow_has_failed_qp(flow) || (counters.data_sent && !counters.data_received)
                      ? FLOW_FAILED
                      : FLOW_DONE;
}

bool gen_flow_has_failed_qp(const struct gen_flow *flow)
{
    for (uint64_t i = 0; i < flow->config->traffic->qps; i++)
        if (host_qp_state(flow->qps[i][0]) == HOST_QP_FAILED)
            return true;
    return false;
}

bool gen_flow_is_busy(const struct gen_flow *flow)
{
    for (uint64_t i = 0; i < flow->config->traffic->qps; i++)
        if (host_qp_state(flow->qps[i][0]) == HOST_QP_BUSY)
            return true;
    return false;
}

void gen_flow_update_state(struct gen_flow *flow, tick_t now)
{
    if (flow->state != FLOW_SENDING || gen_flow_is_busy(flow) ||
        (flow->config->traffic->compute && !gen_flow_has_failed_qp(flow)))
        return;
    flow->completed = !gen_flow_has_failed_qp(flow);
    measure(flow, flow->completed ? flow->completed_at : now);
    flow->state = flow->completed ? FLOW_DONE : FLOW_FAILED;
}

/* Data goes one way, so each counter but `marks` moves at one end only. */
void gen_flow_add_counters(const struct gen_flow *flow, struct host_qp_counters *sum)
{
    for (uint64_t i = 0; flow->qps && i < flow->config->traffic->qps; i++) {
        const struct host_qp_counters *sender = host_qp_counters(flow->qps[i][0]);
        const struct host_qp_counters *receiver = host_qp_counters(flow->qps[i][1]);

#define ADD(name) sum->name += sender->name + receiver->name;
        HOST_QP_COUNTERS(ADD)
#undef ADD
    }
}
