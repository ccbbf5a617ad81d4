/* The bridging stage. It follows routing, since frames that are routed into a VLAN need it too. */
#include "dataplane/l2/bridge.h"

#include "dataplane/l2/vlan.h"
#include "dataplane/pipeline/stages.h"

void bridge_burst(struct rx_burst *burst)
{
    const struct config *config = burst->tables->config;
    /* A run of frames for one MAC and VLAN searches the FDB once. */
    uint64_t last_key = NO_MAC_WORD;
    struct vlan_egress egress = {0};
    unsigned wanted_vid = 0;

    FOR_EACH_FRAME (frame, burst, VERDICT_BRIDGE, VERDICT_BRIDGE) {
        struct rte_mbuf *mbuf = frame->mbuf;
        struct frame_meta *meta = meta_of(mbuf);
        uint64_t key = destination_mac_word(frame->data) | meta->vlan;

        if (RARELY(key != last_key)) {
            int port = bridge_find_port(burst->worker->sw, config, frame->data + ETH_DESTINATION,
                                        meta->vlan);

            if (UNLIKELY(port < 0)) {
                rx_leave(burst, frame, VERDICT_FLOOD);
                continue;
            }
            if (UNLIKELY((unsigned)port == burst->port) && !meta->routed) {
                rx_drop(burst, frame, DROP_SAME_PORT);
                continue;
            }
            /* Only routed frames may leave by the port that they came in by. */
            last_key = (unsigned)port == burst->port ? NO_MAC_WORD : key;
            egress = vlan_egress_of(config, (unsigned)port, meta->vlan);
            wanted_vid = egress.vid ? RX_VID_TAGGED | egress.vid : 0;
        }
        if (LIKELY(frame->qp))
            WRITE_ONCE(frame->qp->egress, egress.port);
        if (LIKELY(frame->vid == wanted_vid) && LIKELY(frame->l3_bytes <= egress.mtu)) {
            meta->egress = egress.port;
            continue;
        }

        enum drop_reason reason = vlan_set_egress(mbuf, egress);
        if (UNLIKELY(reason == DROP_MTU) && meta->routed)
            rx_reject_too_long(burst, frame, egress.mtu);
        else if (UNLIKELY(reason != DROP_NONE))
            rx_drop(burst, frame, reason);
    }
}
