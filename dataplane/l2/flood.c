#include "dataplane/l2/flood.h"

#include "dataplane/l2/mac.h"
#include "dataplane/l2/vlan.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/enqueue.h"

static void send_to(struct worker *worker, struct rte_mbuf *frame, unsigned port)
{
    const struct frame_meta *meta = meta_of(frame);
    enum drop_reason reason =
        vlan_set_egress(frame, vlan_egress_of(worker->tables->config, port, meta->vlan));

    if (reason != DROP_NONE)
        ingress_drop(worker, frame, reason);
    else if (buffer_admit_frame(worker, frame, FLOOD_GROUP))
        enqueue_frames(worker, &frame, 1);
}

static void send_copy_to(struct worker *worker, struct rte_mbuf *frame, unsigned port)
{
    struct ingress_counters *counters = ingress_counters_of(worker, frame);
    const struct sw_io *io = &worker->sw->options.io;
    struct rte_mbuf *copy = io->copy(io->context, frame);

    STAT_ADD(counters->copies, 1);
    if (!copy) {
        STAT_ADD(counters->drops[DROP_NO_MEMORY], 1);
        return;
    }
    *meta_of(copy) = *meta_of(frame);
    frame_set_qp(copy, NULL);
    send_to(worker, copy, port);
}

void flood_frame(struct worker *worker, struct rte_mbuf *frame)
{
    const struct config *config = worker->tables->config;
    struct frame_meta *meta = meta_of(frame);
    int last = -1; /* the last port gets the frame itself */

    if (!meta->routed && !loop_guard_allows_flood(worker, meta->ingress)) {
        ingress_drop(worker, frame, DROP_FLOOD_LIMIT);
        return;
    }

    bool punted = is_group_mac(frame_data(frame) + ETH_DESTINATION) && punt_copy(worker, frame);
    STAT_ADD(ingress_counters_of(worker, frame)->flooded, 1);
    frame_set_qp(frame, NULL);
    for (unsigned port = 0; port < config->port_count; port++) {
        if (!carries_vlan(&config->ports[port], meta->vlan) || !worker->tables->ports[port].up ||
            (port == meta->ingress && !meta->routed))
            continue;
        if (last >= 0)
            send_copy_to(worker, frame, (unsigned)last);
        last = (int)port;
    }
    if (last >= 0)
        send_to(worker, frame, (unsigned)last);
    else if (punted)
        ingress_consume(worker, frame);
    else
        ingress_drop(worker, frame, DROP_NO_PORT);
}
