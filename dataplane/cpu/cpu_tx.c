#include "dataplane/cpu/cpu_tx.h"

#include "dataplane/l2/bridge.h"
#include "dataplane/qos/queue.h"

/* Under half the reserve, so that a port which is free to send drops none. */
#define FRAMES_PER_POLL (CPU_TX_RESERVE_FRAMES / 4)
#define NETWORK_CONTROL_PRIORITY 7

bool cpu_tx_send(struct sw *sw, unsigned port, unsigned vlan, const uint8_t *frame, uint32_t length)
{
    struct msg_ring *box = sw->workers[sw->owners[port]].cpu_tx;
    uint16_t priority = NETWORK_CONTROL_PRIORITY;
    struct headers headers;

    if (!box || length > MSG_MAX_BYTES ||
        parse_headers(frame, length, length, &headers) != PARSE_OK || headers_tagged(&headers) ||
        headers.type == TYPE_MAC_CONTROL)
        return false;
    if (headers.ip_version && !is_discovery(frame, length, &headers))
        priority = sw_config(sw)->dscp_priority[headers.traffic_class >> DSCP_SHIFT];

    struct msg heading = {(uint16_t)length, (uint16_t)port, (uint16_t)vlan, priority};
    struct msg *msg = msg_ring_reserve(box, &heading);
    if (!msg)
        return false;
    memcpy(msg->bytes, frame, length);
    msg_ring_commit(box, msg);
    return true;
}

bool cpu_tx_send_in_vlan(struct sw *sw, unsigned vlan, const struct portset *ports,
                         const uint8_t *frame, uint32_t length)
{
    const struct config *config = sw_config(sw);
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

/* Only the port's owner is ever charged for these, and it frees the charge as it sends them. */
static bool charge(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct occupancy *held = arrival->worker->rxqs[arrival->port]->groups[CPU_TX_GROUP].held;
    const struct buffer_profile *profile = arrival->tables->profile;
    struct frame_meta *meta = meta_of(frame);
    bool strict = profile->ports[arrival->port].strict >> meta->priority & 1 ||
                  meta->priority == NETWORK_CONTROL_PRIORITY;

    if (held[DESCRIPTORS].reserved >= (strict ? CPU_TX_RESERVE_FRAMES : CPU_TX_RESERVE_FRAMES / 2))
        return arrival_drop(arrival, frame, DROP_CPU_TX_LIMIT);
    meta->cells = cells_of(profile, frame->pkt_len);
    STAT_ADD(held[CELLS].reserved, meta->cells);
    STAT_ADD(held[DESCRIPTORS].reserved, 1);
    return true;
}

static void take_msg(struct worker *worker, const struct msg *msg)
{
    const struct sw_io *io = &worker->sw->options.io;
    unsigned length = (unsigned)max_u64(msg->length, ETH_MIN_FRAME_BYTES);
    struct arrival arrival;

    arrival_open(&arrival, worker, msg->port);
    STAT_ADD(arrival.counters->cpu_tx, 1);
    if (msg->length > arrival.tables->config->ports[msg->port].mtu + ETH_BYTES) {
        STAT_ADD(arrival.counters->drops[DROP_MTU], 1);
        return;
    }

    struct rte_mbuf *frame = io->allocate(io->context, length);
    if (!frame) {
        STAT_ADD(arrival.counters->drops[DROP_NO_MEMORY], 1);
        return;
    }
    memcpy(frame_data(frame), msg->bytes, msg->length);
    memset(frame_data(frame) + msg->length, 0, length - msg->length);
    frame_set_qp(frame, NULL);
    *meta_of(frame) = (struct frame_meta){
        .egress = msg->port,
        .vlan = msg->vlan,
        .lossless = true, /* so that no limit but the reserve's applies */
        .reader = (uint8_t)worker->index,
        .ingress = (uint8_t)msg->port,
        .group = CPU_TX_GROUP,
        .priority = (uint8_t)msg->kind,
        .l3 = ETH_BYTES,
    };
    if ((!msg->vlan || bridge_set_egress(&arrival, frame, msg->port)) && charge(&arrival, frame))
        queue_add(worker, &frame, 1);
}

void cpu_tx_poll(struct worker *worker)
{
    const struct msg *msg;

    for (unsigned n = 0; n < FRAMES_PER_POLL && (msg = msg_ring_peek(worker->cpu_tx)); n++) {
        take_msg(worker, msg);
        msg_ring_consume(worker->cpu_tx, msg);
        worker->progress++;
    }
}
