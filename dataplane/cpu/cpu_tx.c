#include "dataplane/cpu/cpu_tx.h"

#include "dataplane/l2/bridge.h"
#include "dataplane/l2/vlan.h"
#include "dataplane/qos/enqueue.h"

/* Under half the reserve, so that a port which is free to send drops none. */
#define MSGS_PER_POLL (CPU_TX_RESERVE_FRAMES / 4)
#define NETWORK_CONTROL_PRIORITY 7

bool cpu_tx_send(struct sw *sw, unsigned port, unsigned vlan, const uint8_t *frame, uint32_t length)
{
    struct msg_ring *ring = sw->workers[sw->owners[port]].cpu_tx;
    uint16_t priority = NETWORK_CONTROL_PRIORITY;
    struct headers headers;

    if (!ring || port >= READ_ONCE(sw->workers[sw->owners[port]].port_count) ||
        length > MSG_MAX_BYTES || parse_headers(frame, length, length, &headers) != PARSE_OK ||
        headers_tagged(&headers) || headers.type == TYPE_MAC_CONTROL)
        return false;
    if (headers.ip_version && !is_discovery(frame, length, &headers))
        priority = sw->tables->config->dscp_priority[headers.traffic_class >> DSCP_SHIFT];

    struct msg header = {(uint16_t)length, (uint16_t)port, (uint16_t)vlan, priority};
    struct msg *msg = msg_ring_reserve(ring, &header);
    if (!msg)
        return false;
    memcpy(msg->bytes, frame, length);
    msg_ring_commit(ring, msg);
    return true;
}

bool cpu_tx_send_in_vlan(struct sw *sw, unsigned vlan, const struct portset *ports,
                         const uint8_t *frame, uint32_t length)
{
    const struct config *config = sw->tables->config;
    bool all = true;

    if (length < ETH_BYTES)
        return false;

    int known = bridge_find_port(sw, config, frame + ETH_DESTINATION, vlan);
    FOR_EACH_PORT (port, ports, sw->port_count)
        if (known >= 0 ? port == (unsigned)known
                       : carries_vlan(&config->ports[port], vlan) && sw->tables->ports[port].up)
            all &= cpu_tx_send(sw, port, vlan, frame, length);
    return all;
}

/* Charges a frame to its port's cpu_tx reserve. The port's owner both charges and releases that. */
static enum drop_reason charge(struct worker *worker, struct rte_mbuf *frame)
{
    struct occupancy *held = worker->rxqs[meta_of(frame)->ingress]->groups[CPU_TX_GROUP].held;
    const struct buffer_profile *profile = worker->tables->profile;
    struct frame_meta *meta = meta_of(frame);
    bool strict = profile->ports[meta_of(frame)->ingress].strict >> meta->priority & 1 ||
                  meta->priority == NETWORK_CONTROL_PRIORITY;

    if (held[DESCRIPTORS].reserved >= (strict ? CPU_TX_RESERVE_FRAMES : CPU_TX_RESERVE_FRAMES / 2))
        return DROP_CPU_TX_LIMIT;
    meta->cells = cells_of(profile, frame->pkt_len);
    STAT_ADD(held[CELLS].reserved, meta->cells);
    STAT_ADD(held[DESCRIPTORS].reserved, 1);
    return DROP_NONE;
}

static void take_msg(struct worker *worker, const struct msg *msg)
{
    const struct sw_io *io = &worker->sw->options.io;
    unsigned length = (unsigned)max_u64(msg->length, ETH_MIN_FRAME_BYTES);
    struct ingress_counters *counters = &worker->rxqs[msg->port]->counters;

    STAT_ADD(counters->cpu_tx, 1);
    if (msg->length > worker->tables->config->ports[msg->port].mtu + ETH_BYTES) {
        STAT_ADD(counters->drops[DROP_MTU], 1);
        return;
    }

    struct rte_mbuf *frame = io->allocate(io->context, length);
    if (!frame) {
        STAT_ADD(counters->drops[DROP_NO_MEMORY], 1);
        return;
    }
    memcpy(frame_data(frame), msg->bytes, msg->length);
    memset(frame_data(frame) + msg->length, 0, length - msg->length);
    frame_set_qp(frame, NULL);
    *meta_of(frame) = (struct frame_meta){
        .egress = (uint8_t)msg->port,
        .vlan = msg->vlan,
        .lossless = true, /* so that only the cpu_tx reserve limits it */
        .reader = (uint8_t)worker->index,
        .ingress = (uint8_t)msg->port,
        .group = CPU_TX_GROUP,
        .priority = (uint8_t)msg->kind,
        .l3 = ETH_BYTES,
    };

    enum drop_reason reason = DROP_NONE;
    if (msg->vlan)
        reason =
            vlan_set_egress(frame, vlan_egress_of(worker->tables->config, msg->port, msg->vlan));
    if (reason == DROP_NONE)
        reason = charge(worker, frame);
    if (reason == DROP_NONE)
        enqueue_frames(worker, &frame, 1);
    else
        ingress_drop(worker, frame, reason);
}

void cpu_tx_poll(struct worker *worker)
{
    const struct msg *msg;

    for (unsigned n = 0; n < MSGS_PER_POLL && (msg = msg_ring_peek(worker->cpu_tx)); n++) {
        take_msg(worker, msg);
        msg_ring_consume(worker->cpu_tx, msg);
        worker->progress++;
    }
}
