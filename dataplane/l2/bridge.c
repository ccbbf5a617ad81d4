#include "dataplane/l2/bridge.h"

bool bridge_accept(struct arrival *arrival, struct rte_mbuf *frame, uint16_t tag)
{
    const struct port_config *port = &arrival->tables->config->ports[arrival->port];
    const uint8_t *data = frame_data(frame);
    const uint8_t *source = data + ETH_SOURCE;
    unsigned vlan = tag & VLAN_ID_MASK ? tag & VLAN_ID_MASK : (unsigned)port->vlan;

    if (UNLIKELY(is_link_local_mac(data + ETH_DESTINATION)))
        return punt_link_local(arrival, frame);
    if (UNLIKELY(!vlan || !carries_vlan(port, vlan)))
        return arrival_drop(arrival, frame, DROP_VLAN);
    if (UNLIKELY(is_group_mac(source) || same_mac(source, &(struct mac_address){0})))
        return arrival_drop(arrival, frame, DROP_BAD_SOURCE);
    if (UNLIKELY(!fdb_learn(&arrival->worker->sw->fdb, source, vlan, arrival->port)))
        STAT_ADD(arrival->counters->unlearnt, 1);
    meta_of(frame)->vlan = (uint16_t)vlan;
    return true;
}

/* Moves the two MACs, which opens or closes the room for a tag behind them. */
static void move_start(struct rte_mbuf *frame, int by)
{
    memmove(frame_data(frame) + by, frame_data(frame), ETH_TYPE);
    frame->data_off = (uint16_t)(frame->data_off + by);
    frame->data_len = (uint16_t)(frame->data_len - by);
    frame->pkt_len -= (uint32_t)by;
    meta_of(frame)->l3 = (uint8_t)(meta_of(frame)->l3 - by);
}

void bridge_untag(struct rte_mbuf *frame)
{
    move_start(frame, VLAN_TAG_BYTES);
}

bool bridge_set_egress(struct arrival *arrival, struct rte_mbuf *frame, unsigned egress)
{
    const struct port_config *port = &arrival->tables->config->ports[egress];
    struct frame_meta *meta = meta_of(frame);
    bool tagged = meta->l3 != ETH_BYTES;

    if (UNLIKELY(frame->pkt_len - meta->l3 > port->mtu))
        return arrival_drop(arrival, frame, DROP_MTU);
    meta->egress = (uint16_t)egress;
    if (port->vlan == meta->vlan) {
        if (tagged)
            bridge_untag(frame);
        return true;
    }
    if (!tagged) {
        if (UNLIKELY(frame->data_off < VLAN_TAG_BYTES))
            return arrival_drop(arrival, frame, DROP_NO_MEMORY);
        move_start(frame, -VLAN_TAG_BYTES);
        store_be16(frame_data(frame) + ETH_TYPE, TYPE_VLAN);
    }

    uint8_t *tag = frame_data(frame) + ETH_BYTES;
    unsigned service = tagged && !meta->routed ? load_be16(tag) & ~(unsigned)VLAN_ID_MASK
                                               : (unsigned)meta->priority << VLAN_PCP_SHIFT;
    store_be16(tag, (uint16_t)(service | meta->vlan));
    return true;
}

bool bridge_forward(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct frame_meta *meta = meta_of(frame);
    int egress = bridge_find_port(arrival->worker->sw, arrival->tables->config,
                                  frame_data(frame) + ETH_DESTINATION, meta->vlan);

    if (UNLIKELY(egress < 0)) {
        meta->egress = EGRESS_FLOOD;
        arrival->irregular = true;
        return true;
    }
    if (UNLIKELY((unsigned)egress == arrival->port && !meta->routed))
        return arrival_drop(arrival, frame, DROP_SAME_PORT);
    if (frame_qp(frame))
        WRITE_ONCE(frame_qp(frame)->egress, (uint16_t)egress);
    return bridge_set_egress(arrival, frame, (unsigned)egress);
}

static void flood_one(struct arrival *arrival, struct rte_mbuf *frame, unsigned egress)
{
    if (bridge_set_egress(arrival, frame, egress))
        arrival_admit(arrival, &frame, 1);
}

static void flood_copy(struct arrival *arrival, struct rte_mbuf *frame, unsigned egress)
{
    const struct sw_io *io = &arrival->worker->sw->options.io;
    struct rte_mbuf *copy = io->copy(io->context, frame);

    STAT_ADD(arrival->counters->copies, 1);
    if (!copy) {
        STAT_ADD(arrival->counters->drops[DROP_NO_MEMORY], 1);
        return;
    }
    *meta_of(copy) = *meta_of(frame);
    frame_set_qp(copy, NULL);
    flood_one(arrival, copy, egress);
}

void bridge_flood(struct arrival *arrival, struct rte_mbuf *frame)
{
    const struct config *config = arrival->tables->config;
    struct frame_meta *meta = meta_of(frame);
    int last = -1; /* the last port gets the frame itself */
    bool punted = is_group_mac(frame_data(frame) + ETH_DESTINATION) && punt_copy(arrival, frame);

    STAT_ADD(arrival->counters->flooded, 1);
    meta->group = FLOOD_GROUP;
    frame_set_qp(frame, NULL);
    for (unsigned port = 0; port < config->port_count; port++) {
        if (!carries_vlan(&config->ports[port], meta->vlan) || !arrival->tables->ports[port].up ||
            (port == arrival->port && !meta->routed))
            continue;
        if (last >= 0)
            flood_copy(arrival, frame, (unsigned)last);
        last = (int)port;
    }
    if (last >= 0)
        flood_one(arrival, frame, (unsigned)last);
    else if (punted)
        arrival_consume(arrival, frame);
    else
        arrival_drop(arrival, frame, DROP_NO_PORT);
}
