/* The classifying stage. */
#include "dataplane/l2/loop_guard.h"
#include "dataplane/l2/mac.h"
#include "dataplane/paths/oam_rx.h"
#include "dataplane/pipeline/stages.h"

/* Port settings copied to the stack, so that writes to frames cannot alias them. */
struct rx_port_cfg {
    const struct config *config;
    uint32_t mtu;
    bool trusts_dscp;
};

/* The VLAN of the last source MAC. A run of frames from one host is checked and learnt once. */
struct last_source {
    uint64_t key; /* the MAC's word, and the VLAN ID in the frame's tag */
    uint64_t router_mac;
    unsigned vlan;
};

static ALWAYS_INLINE size_t dscp_of(const struct rx_frame *frame, rx_kind_t kind)
{
    const uint8_t *ip = frame->data + (kind_has(kind, RX_TAGGED) ? TAGGED_ETH_BYTES : ETH_BYTES);

    return (size_t)ip_traffic_class(ip, kind_has(kind, RX_IPV6) ? 6 : 4) >> DSCP_SHIFT;
}

/* Gives the frame its priority, in its metadata and its QP key. False if it is dropped. */
static ALWAYS_INLINE bool assign_priority(struct rx_burst *burst, struct rx_frame *frame,
                                          rx_kind_t kind, const struct rx_port_cfg *port)
{
    struct frame_meta *meta = meta_of(frame->mbuf);
    unsigned priority;

    if (LIKELY(port->trusts_dscp && kind_has(kind, RX_IP)))
        priority = port->config->dscp_priority[dscp_of(frame, kind)];
    else if (kind_has(kind, RX_TAGGED))
        priority = port->config->pcp_priority[load_be16(frame->data + ETH_BYTES) >> VLAN_PCP_SHIFT];
    else
        priority = (unsigned)port->config->ports[burst->port].default_priority;
    frame->key.priority = meta->priority = (uint8_t)priority;

    if (LIKELY(frame->l3_bytes <= port->mtu))
        return true;
    rx_drop(burst, frame, DROP_TOO_LONG);
    return false;
}

/* For a port that is shut down, or on which the watchdog drops some priorities. */
static ALWAYS_INLINE void discard_priorities(struct rx_burst *burst, const struct rx_port_cfg *port,
                                             uint8_t discards)
{
    FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_ROUTE)
        if (assign_priority(burst, frame, frame->kind, port) && discards >> frame->key.priority & 1)
            rx_drop(burst, frame, port_discard_reason(&burst->tables->ports[burst->port]));
}

static NOINLINE void check_unusual_routed(struct rx_burst *burst, struct rx_frame *frame)
{
    if (frame->flags & RX_BAD_IP) {
        rx_drop(burst, frame, frame->drop_reason);
    } else if (frame->flags & RX_NOT_IP) {
        rx_leave(burst, frame, VERDICT_PUNT);
    } else if (frame->flags & RX_BAD_CHECKSUM) {
        rx_drop(burst, frame, DROP_CHECKSUM);
    } else {
        enum oam_target target = oam_target_of(burst->worker, frame->mbuf);

        if (target == OAM_FROM_HOST)
            rx_drop(burst, frame, DROP_STRAY_OAM);
        else if (target == OAM_FOR_US)
            rx_leave(burst, frame, VERDICT_CONSUME_OAM);
    }
}

/* For a frame that is sent to a router's MAC. */
static ALWAYS_INLINE void check_routed(struct rx_burst *burst, struct rx_frame *frame,
                                       rx_kind_t kind)
{
    if (UNLIKELY(kind_has(kind, RX_NOT_IP | RX_BAD_CHECKSUM | RX_MAYBE_OAM)))
        check_unusual_routed(burst, frame);
}

static NOINLINE void check_other_mac(struct rx_burst *burst, struct rx_frame *frame)
{
    if (fib_has_virtual_mac(burst->tables->fib, burst->port, destination_mac_word(frame->data)))
        check_routed(burst, frame, frame->kind);
    else
        rx_drop(burst, frame, DROP_OTHER_MAC);
}

static ALWAYS_INLINE void classify_at_routed_port(struct rx_burst *burst, struct rx_frame *frame,
                                                  rx_kind_t kind, const struct rx_port_cfg *port,
                                                  uint64_t mac)
{
    const uint64_t destination = destination_mac_word(frame->data);

    if (!assign_priority(burst, frame, kind, port))
        return;
    if (UNLIKELY(kind_vid(kind) & VLAN_ID_MASK))
        rx_drop(burst, frame, DROP_VLAN);
    else if (LIKELY(destination == mac))
        check_routed(burst, frame, kind);
    else if (is_group_mac(frame->data + ETH_DESTINATION))
        rx_leave(burst, frame, VERDICT_PUNT);
    else
        check_other_mac(burst, frame);
}

/* IEEE 802.1Q's ingress filter and learning. False if the frame is dropped. */
static ALWAYS_INLINE bool accept_source(struct rx_burst *burst, struct rx_frame *frame,
                                        uint64_t key, struct last_source *source)
{
    const struct tables *tables = burst->tables;
    const struct port_config *port = &tables->config->ports[burst->port];
    const uint8_t *mac = frame->data + ETH_SOURCE;
    unsigned vlan = key & VLAN_ID_MASK ? key & VLAN_ID_MASK : (unsigned)port->vlan;

    if (UNLIKELY(!vlan || !carries_vlan(port, vlan))) {
        rx_drop(burst, frame, DROP_VLAN);
        return false;
    }
    if (UNLIKELY(is_group_mac(mac) || !source_mac_word(frame->data))) {
        rx_drop(burst, frame, DROP_BAD_SOURCE);
        return false;
    }

    unsigned router = tables->fib->vlan_interfaces[vlan];
    *source = (struct last_source){
        key, router ? tables->fib->interfaces[router - 1].mac_word : NO_MAC_WORD, vlan};
    if (UNLIKELY(!tables->ports[burst->port].up)) /* its MACs have been forgotten */
        return true;

    enum fdb_learning learning = fdb_learn(&burst->worker->sw->fdb, mac, vlan, burst->port);
    if (LIKELY(learning == FDB_LEARNT))
        return true;
    if (learning == FDB_MOVED) {
        loop_guard_note_move(burst->worker, burst->port, key);
    } else {
        STAT_ADD(ingress_counters_of(burst->worker, frame->mbuf)->unlearnt, 1);
        source->key = NO_MAC_WORD;
    }
    return true;
}

static NOINLINE void route_virtual_macs(struct rx_burst *burst)
{
    FOR_EACH_FRAME (frame, burst, VERDICT_BRIDGE, VERDICT_BRIDGE) {
        if (fib_has_virtual_mac(burst->tables->fib, interface_of(0, frame->key.vlan),
                                destination_mac_word(frame->data))) {
            frame->verdict = VERDICT_ROUTE;
            check_routed(burst, frame, frame->kind);
        }
    }
}

static ALWAYS_INLINE void classify_at_bridged_port(struct rx_burst *burst, struct rx_frame *frame,
                                                   rx_kind_t kind, const struct rx_port_cfg *port,
                                                   struct last_source *source)
{
    const uint8_t *data = frame->data;
    struct frame_meta *meta = meta_of(frame->mbuf);

    if (!assign_priority(burst, frame, kind, port))
        return;
    if (UNLIKELY(is_group_mac(data + ETH_DESTINATION)) &&
        is_link_local_mac(data + ETH_DESTINATION)) {
        rx_leave(burst, frame, VERDICT_PUNT);
        return;
    }

    const uint64_t key = source_mac_word(data) | kind_vid(kind);
    if (UNLIKELY(key != source->key) && !accept_source(burst, frame, key, source))
        return;
    frame->key.vlan = meta->vlan = (uint16_t)source->vlan;
    if (destination_mac_word(data) == source->router_mac)
        check_routed(burst, frame, kind);
    else
        frame->verdict = VERDICT_BRIDGE;
}

void classify_burst(struct rx_burst *burst)
{
    const struct tables *tables = burst->tables;
    const struct port_config *config = &tables->config->ports[burst->port];
    const struct rx_port_cfg port = {
        .config = tables->config,
        .mtu = (uint32_t)config->mtu,
        .trusts_dscp = config->trust == TRUST_DSCP,
    };
    uint8_t discards = tables->ports[burst->port].rx_discards;

    if (UNLIKELY(discards))
        discard_priorities(burst, &port, discards);
    if (config->l3.address_count) {
        const uint64_t mac = tables->fib->interfaces[burst->port].mac_word;

        VISIT_FRAMES(frame, kind, burst, VERDICT_ROUTE,
                     classify_at_routed_port(burst, frame, kind, &port, mac));
        return;
    }

    struct last_source source = {.key = NO_MAC_WORD};
    burst->may_bridge = true;
    VISIT_FRAMES(frame, kind, burst, VERDICT_ROUTE,
                 classify_at_bridged_port(burst, frame, kind, &port, &source));
    if (UNLIKELY(tables->fib->virtual_mac_count))
        route_virtual_macs(burst);
}
