/*
 * The end of the pipeline. Verdicts are acted on in the order of the frames, so that a flooded
 * frame is not overtaken by a later one, and a marker follows the frames that came before it.
 */
#include "dataplane/l2/flood.h"
#include "dataplane/paths/fence.h"
#include "dataplane/paths/oam_rx.h"
#include "dataplane/pipeline/stages.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/enqueue.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qos/pfc.h"
#include "lib/net/pfc.h"

static void consume_mac_control(struct worker *worker, struct rte_mbuf *frame)
{
    struct ingress_counters *counters = ingress_counters_of(worker, frame);
    struct frame_meta *meta = meta_of(frame);
    unsigned owner = worker->sw->owners[meta->ingress];
    struct pfc_message message;
    enum mac_control kind = pfc_decode(frame_data(frame), frame->data_len, &message);

    if (kind == MAC_CONTROL_TRUNCATED) {
        ingress_drop(worker, frame, DROP_TRUNCATED);
        return;
    }
    STAT_ADD(counters->pauses, kind == MAC_CONTROL_PAUSE);
    STAT_ADD(counters->consumed, 1);
    if (kind != MAC_CONTROL_PFC) {
        worker_free(worker, frame);
    } else if (owner == worker->index) {
        pfc_receive(worker, meta->ingress, frame);
    } else {
        meta->egress = meta->ingress;
        meta->group = CONTROL_GROUP;
        handoff_stage(worker, owner, &frame, 1);
        handoff_flush(worker, owner);
    }
}

static NOINLINE void dispatch_exception(const struct rx_burst *burst, const struct rx_frame *frame)
{
    struct worker *worker = burst->worker;
    struct rte_mbuf *mbuf = frame->mbuf;

    if (burst->source != RX_FROM_PORT)
        buffer_release_frame(worker, mbuf);
    switch ((enum verdict)frame->verdict) {
    case VERDICT_FLOOD:
        flood_frame(worker, mbuf);
        break;
    case VERDICT_WAIT_NEIGHBOR:
        neigh_queue_admit(worker, mbuf);
        break;
    case VERDICT_WAIT_FENCE:
        assert(burst->source == RX_FROM_PORT);
        fence_admit(worker, mbuf);
        break;
    case VERDICT_DROP:
        ingress_drop(worker, mbuf, frame->drop_reason);
        break;
    case VERDICT_REJECT:
        if (frame->drop_reason == DROP_MTU)
            punt_too_long(worker, mbuf, frame->exceeded_mtu);
        else
            punt_error(worker, mbuf, frame->drop_reason);
        break;
    case VERDICT_PUNT:
        punt_frame(worker, mbuf);
        break;
    case VERDICT_CONSUME_MAC_CONTROL:
        consume_mac_control(worker, mbuf);
        break;
    case VERDICT_CONSUME_OAM:
        oam_rx(worker, mbuf);
        break;
    case VERDICT_ROUTE:
    case VERDICT_BRIDGE:
    case VERDICT_END_OF_BURST:
        assert(!"an exception has a verdict that leaves the pipeline");
    }
}

static ALWAYS_INLINE void forward(const struct rx_burst *burst, unsigned first, unsigned end)
{
    struct rte_mbuf **frames = burst->mbufs + first;
    struct frame_runs runs;

    if (first == end)
        return;
    if (LIKELY(burst->source == RX_FROM_PORT)) {
        buffer_admit(burst->worker, burst->port, frames, end - first, &runs);
        enqueue_runs(burst->worker, &runs);
    } else {
        enqueue_frames(burst->worker, frames, end - first);
    }
}

void dispatch_burst(struct rx_burst *burst)
{
    unsigned done = 0;

    FOR_EACH_BIT (i, burst->exceptions) {
        forward(burst, done, (unsigned)i);
        dispatch_exception(burst, &burst->frames[i]);
        done = (unsigned)i + 1;
    }
    forward(burst, done, burst->count);
}
