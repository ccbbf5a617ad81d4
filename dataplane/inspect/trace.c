#include "dataplane/inspect/trace.h"

#include <stdlib.h>

#include "dataplane/l3/nexthop.h"
#include "dataplane/pages.h"
#include "dataplane/pipeline/rx_burst.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/ecn.h"

static size_t tracer_bytes(uint32_t capacity)
{
    return sizeof(struct tracer) + capacity * sizeof(struct trace_record);
}

static void destroy(struct instrument *instrument)
{
    struct tracer *tracer = (struct tracer *)instrument;

    free(tracer->filter.program);
    pages_unmap(tracer, tracer_bytes(tracer->capacity));
}

struct tracer *tracer_new(const struct frame_filter *filter, uint32_t capacity)
{
    struct tracer *tracer = pages_map(tracer_bytes(capacity), true);

    if (tracer)
        *tracer = (struct tracer){{INSTRUMENT_TRACER, 1, destroy}, *filter, capacity, 0};
    else
        free(filter->program);
    return tracer;
}

static struct tracer *tracer_of(const struct worker *worker)
{
    const struct instruments *instruments = &worker->tables->instruments;

    return instruments->counts[INSTRUMENT_TRACER]
               ? (struct tracer *)instruments->each[INSTRUMENT_TRACER][0]
               : NULL;
}

/* A traced frame has its record's index in packet_type. In other frames that field is arbitrary. */
static struct trace_record *trace_of(const struct worker *worker, const struct rte_mbuf *frame)
{
    struct tracer *tracer = tracer_of(worker);

    if (!tracer || frame->packet_type >= tracer->capacity)
        return NULL;

    struct trace_record *record = &tracer->records[frame->packet_type];
    return READ_ONCE(record->frame) == frame ? record : NULL;
}

uint32_t trace_received(const struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                        unsigned count)
{
    struct tracer *tracer = tracer_of(worker);
    uint32_t traced = 0;

    for (unsigned i = 0; tracer && i < count && tracer_begun(tracer) < tracer->capacity; i++) {
        struct rte_mbuf *frame = frames[i];

        if (!frame_filter_matches(&tracer->filter, port, frame))
            continue;
        frame->packet_type = __atomic_fetch_add(&tracer->claimed, 1, __ATOMIC_RELAXED);
        if (frame->packet_type >= tracer->capacity)
            break;

        struct trace_record *record = &tracer->records[frame->packet_type];
        record->received_at = worker->now;
        record->ingress = (uint16_t)port;
        record->reader = (uint8_t)worker->index;
        record->length = frame->pkt_len;
        record->headers = frame_headers(frame);
        memcpy(record->bytes, frame_data(frame), min_u64(frame->data_len, sizeof(record->bytes)));
        WRITE_ONCE(record->frame, frame);
        traced |= 1U << i;
    }
    return traced;
}

void trace_classified(const struct rx_burst *burst)
{
    const struct rx_frame *frame = burst->frames;
    struct trace_record *record = trace_of(burst->worker, frame->mbuf);
    unsigned priority = meta_of(frame->mbuf)->priority;

    record->class = (struct trace_class){
        .known = true,
        .lossless = burst->tables->profile->ports[burst->port].lossless >> priority & 1,
        .by_dscp =
            burst->tables->config->ports[burst->port].trust == TRUST_DSCP && frame->flags & RX_IP,
        .priority = (uint8_t)priority,
    };
}

/* Looks the route up again, since the pipeline may have used the QP's cached next hop. */
static void record_route(const struct worker *worker, struct trace_way *way, struct rte_mbuf *frame)
{
    const struct ip_address destination = frame_destination(frame);
    const struct route *route =
        fib_lookup(worker->tables->fib, destination.version, destination.bytes);

    if (!route)
        return;
    way->prefix = route->prefix;
    way->choices = route->member_count;
    if (way->egress < MAX_PORTS && route->kind == ROUTE_CONNECTED)
        way->next_hop = destination;
    for (unsigned i = 0; way->egress < MAX_PORTS && i < route->member_count; i++)
        if (!memcmp(route->members[i].hop->macs, frame_data(frame), ETH_TYPE))
            way->next_hop = route->members[i].hop->address;
}

static void record_forwarding(const struct worker *worker, struct trace_record *record,
                              struct rte_mbuf *frame, enum verdict verdict)
{
    const struct frame_meta *meta = meta_of(frame);
    const struct qp *qp = frame_qp(frame);
    struct trace_way *way = &record->way;

    way->known = true;
    way->at = worker->now;
    way->egress = verdict <= VERDICT_BRIDGE ? meta->egress : MAX_PORTS;
    way->vlan = meta->vlan;
    way->flooded |= verdict == VERDICT_FLOOD;
    way->held |= verdict == VERDICT_WAIT_NEIGHBOR;
    way->fenced |= verdict == VERDICT_WAIT_FENCE;
    /* Routing has either rewritten the frame by now, or set it aside. */
    way->routed |=
        way->held || way->fenced || memcmp(record->bytes, frame_data(frame), ETH_TYPE) != 0;
    way->tracked |= qp != NULL;
    if (qp)
        way->reason = qp->path.reason;
    if (way->routed)
        record_route(worker, way, frame);
}

static unsigned group_of(const struct trace_record *record)
{
    return record->way.flooded ? FLOOD_GROUP : record->class.priority;
}

void trace_decided(const struct rx_burst *burst)
{
    const struct buffer_profile *profile = burst->tables->profile;
    const struct rx_frame *frame = burst->frames;
    struct worker *worker = burst->worker;
    struct trace_record *record = trace_of(worker, frame->mbuf);

    if (frame->verdict >= VERDICT_DROP)
        return;
    record_forwarding(worker, record, frame->mbuf, frame->verdict);

    const struct rxq *rxq = worker->rxqs[record->ingress];
    unsigned group = group_of(record);
    struct occupancy held = rxq->groups[group].held[CELLS];
    struct share share = buffer_share(
        worker, &(struct claimant){.port = record->ingress,
                                   .group = group,
                                   .alpha = profile->ports[record->ingress].groups[group].alpha,
                                   .used_cells = held.shared});
    record->buffer = (struct trace_buffer){
        .was_pausing = rxq->pausing >> group & 1,
        .before = held,
        .held_bytes = (uint64_t)held.shared * profile->cell_bytes,
        .limit_bytes = share_limit(share, buffer_free(worker, CELLS)) * profile->cell_bytes,
    };
}

void trace_charged(struct worker *worker, struct rte_mbuf *frame)
{
    struct trace_record *record = trace_of(worker, frame);

    if (!record)
        return;
    record_forwarding(worker, record, frame, VERDICT_ROUTE);
    if (record->way.held || record->way.fenced) /* admitted before its wait, with other frames */
        return;

    const struct rxq *rxq = worker->rxqs[record->ingress];
    struct occupancy held = rxq->groups[group_of(record)].held[CELLS];
    struct trace_buffer *buffer = &record->buffer;
    buffer->charge = held.headroom > buffer->before.headroom ? CHARGED_HEADROOM
                     : held.shared > buffer->before.shared   ? CHARGED_SHARED
                                                             : CHARGED_RESERVED;
    buffer->pausing = rxq->pausing >> group_of(record) & 1;
}

void trace_fault(const struct worker *worker, struct rte_mbuf *frame, enum fault_action action)
{
    struct trace_record *record = trace_of(worker, frame);

    if (record)
        record->faults |= (uint8_t)(1U << action);
}

void trace_queueing(const struct worker *worker, struct rte_mbuf *frame)
{
    struct trace_record *record = trace_of(worker, frame);

    if (!record)
        return;

    const struct frame_meta *meta = meta_of(frame);
    const struct port *port = &worker->sw->ports[meta->egress];
    record->queue = (struct trace_queue){
        .known = true,
        .paused = port->obeyed[meta->priority].until > worker->now,
        .blocked = worker->tables->config->ports[meta->egress].blocked,
        .was_marked = ecn_bits(frame) == ECN_CE,
        .owner = (uint8_t)worker->index,
        .at = worker->now,
        .ahead_bytes = port->queues[meta->priority].bytes,
    };
}

void trace_sending(const struct worker *worker, struct rte_mbuf *const *frames, unsigned count,
                   struct trace_staged *staged)
{
    uint64_t gone_bytes = 0;

    for (unsigned i = 0; i < count; i++) {
        struct trace_record *record = staged->records[i] = trace_of(worker, frames[i]);
        const struct frame_meta *meta = meta_of(frames[i]);

        gone_bytes += frames[i]->pkt_len;
        if (!record)
            continue;
        record->exit = (struct trace_exit){
            .port = meta->egress,
            .capable = ecn_capable(frames[i]),
            .marked = ecn_bits(frames[i]) == ECN_CE && !record->queue.was_marked,
            .queue_bytes =
                worker->sw->ports[meta->egress].queues[meta->priority].bytes - gone_bytes,
            .ramp = worker->tables->config->ports[meta->egress].priorities[meta->priority].ecn,
        };
    }
}

static void close_trace(const struct worker *worker, struct trace_record *record,
                        enum trace_end end)
{
    record->exit.at = worker->now;
    WRITE_ONCE(record->frame, NULL);
    __atomic_store_n(&record->end, (uint8_t)end, __ATOMIC_RELEASE);
}

void trace_sent(const struct worker *worker, const struct trace_staged *staged, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (staged->records[i])
            close_trace(worker, staged->records[i], TRACE_SENT);
}

void trace_end(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
               enum drop_reason reason)
{
    struct trace_record *record = trace_of(worker, frame);

    if (!record)
        return;
    record->exit = (struct trace_exit){.port = (uint16_t)port, .reason = (uint8_t)reason};
    close_trace(worker, record, reason == DROP_NONE ? TRACE_CONSUMED : TRACE_DROPPED);
}
