#include "tools/lab/engine/prefetch.h"

#include "dataplane/state.h"
#include "tools/lab/engine/wire.h"

#define PREFETCH(lvalue) __builtin_prefetch(&(lvalue), 1)

void prefetch_host(const void *context, const struct sim_event *event)
{
    const struct network *network = context;

    if (event->kind != SIM_EVENT_ARRIVAL)
        return;
    frame_prefetch(frame_of_arrival((void *)event));
    host_prefetch(network->stations[event->subject].host, frame_of_arrival((void *)event)->data);
}

void prefetch_port(const struct network *network, const struct station *station, unsigned port)
{
    const struct sw *sw = station->sw;
    const struct rxq *rxq = sw->workers->rxqs[port];
    const struct port_config *config = &sw->tables->config->ports[port];
    const struct port_profile *plan = &sw->tables->profile->ports[port];
    const struct port *state = &sw->ports[port];

    if (!rxq)
        return;
    PREFETCH(network->wires[station->ends[port]]);
    PREFETCH(config->enabled);
    PREFETCH(config->l3.mac);
    PREFETCH(config->trust);
    PREFETCH(config->rx_queues);
    PREFETCH(plan->pace);
    PREFETCH(state->backlog);
    PREFETCH(rxq->counters.frames);
    FOR_EACH_BIT (priority, station->priorities) {
        PREFETCH(config->priorities[priority].ecn);
        PREFETCH(plan->groups[priority]);
        PREFETCH(state->queues[priority].bytes);
        PREFETCH(state->queues[priority].fifo.front[0]);
        PREFETCH(state->counters.queues[priority].frames);
        PREFETCH(state->counters.queues[priority].peak_bytes);
        PREFETCH(rxq->counters.groups[priority]);
        PREFETCH(rxq->groups[priority]);
    }
}

void prefetch_qps(struct station *station, const struct arrived_frame *batch, unsigned count)
{
    const struct sw *sw = station->sw;
    const uint8_t *dscp_priority = sw->tables->config->dscp_priority;
    const struct qp_table *qps = &sw->workers->qps;
    uint32_t hashes[BATCH_FRAMES];
    unsigned found = 0, priorities = 0;

    for (unsigned i = 0; i < count; i++) {
        const struct rte_mbuf *frame = &batch[i].frame->mbuf;
        struct headers headers;

        if (parse_headers(frame_data(frame), frame->data_len, frame->pkt_len, &headers) !=
                PARSE_OK ||
            !headers.ip_version || !headers.roce)
            continue;

        unsigned priority = dscp_priority[headers.traffic_class >> DSCP_SHIFT];
        hashes[found] = qp_hash(qp_key_of(frame_data(frame), &headers, priority, 0));
        __builtin_prefetch(&qps->index[hashes[found++] & qps->index_mask]);
        priorities |= 1U << priority;
    }
    for (unsigned i = 0; i < found; i++)
        PREFETCH(*qp_table_guess(qps, hashes[i]));
    station->priorities = (uint8_t)priorities;
}
