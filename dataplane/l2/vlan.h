/* IEEE 802.1Q tags, for frames that leave by a bridged port. */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/frame.h"
#include "lib/config/config.h"

/* How one port sends the frames of one VLAN. */
struct vlan_egress {
    uint32_t mtu;
    uint16_t vid; /* 0 if untagged */
    uint8_t port;
};

static inline struct vlan_egress vlan_egress_of(const struct config *config, unsigned port,
                                                unsigned vlan)
{
    return (struct vlan_egress){(uint32_t)config->ports[port].mtu,
                                config->ports[port].vlan == vlan ? 0 : (uint16_t)vlan,
                                (uint8_t)port};
}

/* Moves the two MACs, which opens or closes the room for a tag behind them. */
static ALWAYS_INLINE void vlan_move_macs(struct rte_mbuf *frame, int by)
{
    uint8_t *data = frame_data(frame), macs[ETH_TYPE];

    memcpy(macs, data, sizeof(macs));
    memcpy(data + by, macs, sizeof(macs));
    frame->data_off = (uint16_t)(frame->data_off + by);
    frame->data_len = (uint16_t)(frame->data_len - by);
    frame->pkt_len -= (uint32_t)by;
    meta_of(frame)->l3 = (uint8_t)(meta_of(frame)->l3 - by);
}

static ALWAYS_INLINE void vlan_pop(struct rte_mbuf *frame)
{
    vlan_move_macs(frame, VLAN_TAG_BYTES);
    if (UNLIKELY(frame->pkt_len < ETH_MIN_FRAME_BYTES))
        frame_pad(frame);
}

/*
 * Sets the frame's egress port, and its tag as that port needs. A tag that is bridged keeps its PCP
 * and DEI. Returns why the frame cannot leave there, or DROP_NONE.
 */
static ALWAYS_INLINE enum drop_reason vlan_set_egress(struct rte_mbuf *frame,
                                                      struct vlan_egress egress)
{
    struct frame_meta *meta = meta_of(frame);
    bool had_tag = meta->l3 != ETH_BYTES;

    if (UNLIKELY(frame->pkt_len - meta->l3 > egress.mtu))
        return DROP_MTU;
    meta->egress = egress.port;
    if (!egress.vid) {
        if (had_tag)
            vlan_pop(frame);
        return DROP_NONE;
    }
    if (!had_tag) {
        if (UNLIKELY(frame->data_off < VLAN_TAG_BYTES))
            return DROP_NO_MEMORY;
        vlan_move_macs(frame, -VLAN_TAG_BYTES);
        store_be16(frame_data(frame) + ETH_TYPE, TYPE_VLAN);
    }

    uint8_t *tag = frame_data(frame) + ETH_BYTES;
    unsigned service = had_tag && !meta->routed ? load_be16(tag) & ~(unsigned)VLAN_ID_MASK
                                                : (unsigned)meta->priority << VLAN_PCP_SHIFT;
    store_be16(tag, (uint16_t)(service | egress.vid));
    return DROP_NONE;
}
