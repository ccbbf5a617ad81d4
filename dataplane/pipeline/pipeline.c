#include "dataplane/pipeline/pipeline.h"

#include "dataplane/forecast/state.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/pipeline/stages.h"

static ALWAYS_INLINE void find_next_hops(struct rx_burst *burst)
{
    if (LIKELY(!burst->needs_route))
        return;
    route_burst(burst);
    if (burst->needs_path)
        select_burst(burst);
}

static ALWAYS_INLINE void find_egress_ports(struct rx_burst *burst)
{
    if (burst->may_route)
        rewrite_burst(burst);
    if (burst->may_bridge)
        bridge_burst(burst);
}

static ALWAYS_INLINE void run(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                              unsigned count, bool traced)
{
    struct rx_burst burst;

    rx_burst_init(&burst, worker, port, frames, count, RX_FROM_PORT);
    parse_burst(&burst);
    worker->bytes_since_poll += burst.bytes + (uint64_t)count * ETH_OVERHEAD_BYTES;

    bool has_class = traced && !burst.exceptions;
    classify_burst(&burst);
    if (has_class)
        trace_classified(&burst);
    qp_track_burst(&burst);
    find_next_hops(&burst);
    find_egress_ports(&burst);
    if (UNLIKELY(burst.tables->forecast_table))
        forecast_count_bytes(&burst);
    if (traced)
        trace_decided(&burst);
    dispatch_burst(&burst);
}

/* A traced frame goes as a burst of its own, so that the changes in the buffer are its own. */
static NOINLINE void run_instrumented(struct worker *worker, unsigned port,
                                      struct rte_mbuf **frames, unsigned count)
{
    uint64_t traced = instruments_receive(worker, port, frames, count) | UINT64_C(1) << count;

    for (unsigned done = 0; done < count;) {
        unsigned untraced = (unsigned)__builtin_ctzll(traced >> done);
        unsigned part = untraced ? untraced : 1;

        run(worker, port, frames + done, part, !untraced);
        done += part;
    }
}

void pipeline_receive(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                      unsigned count)
{
    worker->progress += count;
    if (UNLIKELY(worker->instrumented))
        run_instrumented(worker, port, frames, count);
    else
        run(worker, port, frames, count, false);
}

enum verdict pipeline_resume(struct worker *worker, struct rte_mbuf *frame, enum rx_source source,
                             const struct hop *hop)
{
    const struct frame_meta *meta = meta_of(frame);
    struct rx_burst burst;

    rx_burst_init(&burst, worker, meta->ingress, &frame, 1, source);
    burst.may_route = true; /* even if its port has no address any more */
    burst.frames[0] = (struct rx_frame){.verdict = VERDICT_ROUTE,
                                        .flags = (meta->ip_version == 6 ? RX_IPV6 : 0) |
                                                 (meta->l3 != ETH_BYTES ? RX_TAGGED : 0),
                                        .l3_bytes = frame->pkt_len - meta->l3,
                                        .mbuf = frame,
                                        .data = frame_data(frame),
                                        .qp = frame_qp(frame),
                                        .hop = hop};
    worker->progress++;
    if (!hop) {
        /* The QP's cached next hop is for frames that are newer than this one. */
        if (frame_qp(frame))
            frame_qp(frame)->hop = NULL;
        burst.needs_route = 1;
    }
    find_next_hops(&burst);
    find_egress_ports(&burst);
    dispatch_burst(&burst);
    return burst.frames[0].verdict;
}
