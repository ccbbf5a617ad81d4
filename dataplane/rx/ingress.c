/* A frame's way from the port to the buffer: parse, classify, then bridge or route. */
#include "dataplane/forecast/follow.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/l3/route.h"
#include "dataplane/paths/fence.h"
#include "dataplane/paths/oam_rx.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qos/pfc.h"
#include "dataplane/qos/queue.h"
#include "dataplane/qp/qp_track.h"
#include "dataplane/rx/express.h"
#include "dataplane/worker.h"
#include "lib/net/pfc.h"

/* What every frame needs of its port, copied where writes to frames cannot be thought to alter it.
 */
struct doorway {
    const uint8_t *dscp_priority;
    struct mac_address mac;
    bool routed;
    bool trusts_dscp;
    uint8_t discards;
    uint16_t vlan; /* of untagged frames */
    uint32_t mtu;
};

void arrival_pass(struct arrival *arrival, struct rte_mbuf **frames, unsigned count)
{
    if (UNLIKELY(arrival->worker->instrumented))
        trace_charged(arrival->worker, frames, count);
    if (arrival->worker->handoffs)
        handoff_send(arrival->worker, frames, count);
    else
        queue_add(arrival->worker, frames, count);
}

void arrival_admit(struct arrival *arrival, struct rte_mbuf **frames, unsigned count)
{
    arrival_pass(arrival, frames, buffer_admit(arrival->worker, arrival->port, frames, count));
}

static bool take_mac_control(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct worker *worker = arrival->worker;
    struct pfc_message message;
    enum mac_control kind = pfc_decode(frame_data(frame), frame->data_len, &message);

    if (kind == MAC_CONTROL_TRUNCATED)
        return arrival_drop(arrival, frame, DROP_TRUNCATED);
    STAT_ADD(arrival->counters->pauses, kind == MAC_CONTROL_PAUSE);
    if (kind != MAC_CONTROL_PFC)
        return arrival_consume(arrival, frame);

    STAT_ADD(arrival->counters->consumed, 1);
    if (worker->sw->owners[arrival->port] == worker->index) {
        pfc_receive(worker, arrival->port, frame);
    } else {
        *meta_of(frame) =
            (struct frame_meta){.egress = (uint16_t)arrival->port, .group = CONTROL_GROUP};
        handoff_send(worker, &frame, 1);
    }
    return false;
}

static ALWAYS_INLINE unsigned classify(const struct arrival *arrival, const struct doorway *door,
                                       const struct headers *headers)
{
    const struct config *config = arrival->tables->config;

    if (LIKELY(door->trusts_dscp && headers->ip_version))
        return door->dscp_priority[headers->traffic_class >> DSCP_SHIFT];
    if (headers_tagged(headers))
        return config->pcp_priority[headers->tag >> VLAN_PCP_SHIFT];
    return (unsigned)config->ports[arrival->port].default_priority;
}

static ALWAYS_INLINE bool is_for_vlan_router(const struct tables *tables, const uint8_t *data,
                                             unsigned vlan)
{
    unsigned router = tables->setup->vlan_router[vlan];

    return router && same_mac(data + ETH_DESTINATION, &tables->config->vlans[router - 1].l3.mac);
}

/*
 * Decides where a parsed frame goes, and rewrites it. False if its way has ended. `probe` is null
 * unless it was worked out beforehand.
 */
static ALWAYS_INLINE bool decide(struct arrival *arrival, const struct doorway *door,
                                 struct rte_mbuf *frame, uint8_t *data, uint32_t length,
                                 const struct headers *headers, const struct qp_lookup *probe)
{
    unsigned priority = probe ? qp_key_priority(probe->key) : classify(arrival, door, headers);
    struct frame_meta *meta = meta_of(frame);
    bool routed = true;
    unsigned vlan = 0;

    if (UNLIKELY(length - headers->l3 > door->mtu))
        return arrival_drop(arrival, frame, DROP_TOO_LONG);
    if (UNLIKELY(door->discards >> priority & 1))
        return arrival_drop(arrival, frame,
                            port_discard_reason(&arrival->tables->ports[arrival->port]));
    *meta = (struct frame_meta){.group = (uint8_t)priority,
                                .priority = (uint8_t)priority,
                                .l3 = headers->l3,
                                .ip_version = headers->ip_version};

    if (!door->routed) {
        if (!bridge_accept(arrival, frame, headers->tag))
            return false;
        vlan = meta->vlan;
        routed = is_for_vlan_router(arrival->tables, data, vlan);
    } else if (UNLIKELY(headers->tag & VLAN_ID_MASK)) {
        return arrival_drop(arrival, frame, DROP_VLAN);
    } else if (UNLIKELY(!same_mac(data + ETH_DESTINATION, &door->mac))) {
        return is_group_mac(data + ETH_DESTINATION) ? punt_local(arrival, frame)
                                                    : arrival_drop(arrival, frame, DROP_OTHER_MAC);
    }
    if (UNLIKELY(routed && !headers->ip_version))
        return punt_local(arrival, frame);
    if (UNLIKELY(routed && headers->ip_version == 4 &&
                 !ipv4_checksum_holds(data + headers->l3, (unsigned)headers->l4 - headers->l3)))
        return arrival_drop(arrival, frame, DROP_CHECKSUM);

    if (UNLIKELY(routed && may_be_oam(data, headers))) {
        enum oam_fate fate = oam_rx_classify(arrival, frame);

        if (fate != OAM_PASSES)
            return fate == OAM_KEPT;
    }

    struct qp *qp = NULL;
    if (headers->roce)
        qp = qp_track_frame(arrival->worker, arrival->port, data, length, headers,
                            probe ? *probe : qp_lookup_of(data, headers, priority, vlan));
    frame_set_qp(frame, qp);
    if (!routed)
        return bridge_forward(arrival, frame);
    if (UNLIKELY(!qp || !qp->hop || !--qp->review_in))
        return route_look_up(arrival, frame);
    return route_via(arrival, frame, data, headers->l3, headers->ip_version, qp->hop);
}

static __attribute__((noinline)) bool take_any(struct arrival *arrival, struct doorway door,
                                               struct rte_mbuf *frame)
{
    uint8_t *data = frame_data(frame);
    uint32_t length = frame->pkt_len;
    struct headers headers;
    enum parse_result parsed = parse_headers(data, frame->data_len, length, &headers);

    if (UNLIKELY(parsed != PARSE_OK))
        return arrival_drop(arrival, frame,
                            parsed == PARSE_TRUNCATED ? DROP_TRUNCATED : DROP_MALFORMED);
    if (UNLIKELY(!headers.ip_version)) {
        if (is_mac_control(data))
            return take_mac_control(arrival, frame);
        if (headers.type == TYPE_MAC_CONTROL) /* tagged; untagging it would pause the next hop */
            return arrival_drop(arrival, frame, DROP_MALFORMED);
    }
    return decide(arrival, &door, frame, data, length, &headers, NULL);
}

/* What a first pass over the burst has found out. */
struct preview {
    uint8_t versions[BURST]; /* of plain RoCE frames; 0 for any other */
    struct qp_lookup probes[BURST];
};

static ALWAYS_INLINE bool preview_as(const struct arrival *arrival, const struct doorway *door,
                                     const struct rte_mbuf *frame, unsigned version,
                                     struct qp_lookup *probe)
{
    const uint8_t *data = frame_data(frame);

    if (!is_plain_roce(data, frame->data_len, frame->pkt_len, version))
        return false;

    struct headers headers = plain_headers(data, version);
    *probe = qp_lookup_of(data, &headers, classify(arrival, door, &headers), door->vlan);
    return true;
}

/*
 * Finding a QP takes two reads that each miss the nearest cache. Starting all of a burst's before
 * any is needed lets them overlap.
 */
static ALWAYS_INLINE void preview_burst(const struct arrival *arrival, const struct doorway *door,
                                        struct rte_mbuf *const *frames, unsigned count,
                                        struct preview *preview)
{
    const struct qp_table qps = arrival->worker->qps;

    for (unsigned i = 1; i < count; i++)
        __builtin_prefetch(frame_data(frames[i]), 1);
    for (unsigned i = 0; i < count; i++) {
        struct qp_lookup probe = {0};

        preview->versions[i] = LIKELY(preview_as(arrival, door, frames[i], 4, &probe)) ? 4
                               : preview_as(arrival, door, frames[i], 6, &probe)       ? 6
                                                                                       : 0;
        preview->probes[i] = probe;
        __builtin_prefetch(&qps.index[probe.hash & qps.index_mask]);
    }
    for (unsigned i = 0; i < count && count > 1; i++)
        __builtin_prefetch(qp_table_guess(&qps, preview->probes[i].hash), 1);
}

static ALWAYS_INLINE bool take_plain(struct arrival *arrival, const struct doorway *door,
                                     struct rte_mbuf *frame, unsigned version,
                                     const struct qp_lookup *probe)
{
    uint8_t *data = frame_data(frame);
    struct headers headers = plain_headers(data, version);

    return decide(arrival, door, frame, data, frame->pkt_len, &headers, probe);
}

/* Floods in turn with the rest, so that a flooded frame and a later one keep their order. */
static void admit_in_turn(struct arrival *arrival, struct rte_mbuf **frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (meta_of(frames[i])->egress == EGRESS_FLOOD)
            bridge_flood(arrival, frames[i]);
        else if (meta_of(frames[i])->egress == EGRESS_HELD)
            neigh_queue_admit(arrival, frames[i]);
        else if (meta_of(frames[i])->egress == EGRESS_FENCED)
            fence_admit(arrival, frames[i]);
        else if (meta_of(frames[i])->egress == EGRESS_MARKER)
            oam_rx_marker(arrival, frames[i]);
        else
            arrival_admit(arrival, &frames[i], 1);
    }
}

static struct doorway doorway_of(const struct arrival *arrival)
{
    const struct tables *tables = arrival->tables;
    const struct port_config *config = &tables->config->ports[arrival->port];

    return (struct doorway){
        .dscp_priority = tables->config->dscp_priority,
        .mac = config->l3.mac,
        .routed = config->l3.address_count,
        .trusts_dscp = config->trust == TRUST_DSCP,
        /* Not by its link: frames may come before control has seen that the link is up. */
        .discards = config->enabled ? tables->ports[arrival->port].storm_drop : UINT8_MAX,
        .vlan = (uint16_t)config->vlan,
        .mtu = (uint32_t)config->mtu,
    };
}

/* For the frames that are left, once each has been decided. */
static void finish(struct arrival *arrival, struct rte_mbuf **frames, unsigned count)
{
    if (UNLIKELY(arrival->placement_count))
        count = route_place(arrival, frames, count);
    if (UNLIKELY(arrival->tables->forecast_table))
        forecast_count_bytes(arrival->worker, frames, count);
    if (UNLIKELY(arrival->worker->instrumented))
        trace_decided(arrival->worker, frames, count);
    if (UNLIKELY(arrival->irregular))
        admit_in_turn(arrival, frames, count);
    else
        arrival_admit(arrival, frames, count);
}

static __attribute__((noinline)) void take_each(struct arrival *arrival, struct rte_mbuf **frames,
                                                unsigned count)
{
    const struct doorway door = doorway_of(arrival);
    struct preview preview;
    uint64_t bytes = 0;
    unsigned kept = 0;

    preview_burst(arrival, &door, frames, count, &preview);
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *frame = frames[i];
        const struct qp_lookup *probe = &preview.probes[i];
        unsigned version = preview.versions[i];

        bytes += frame->pkt_len;
        if (LIKELY(version == 4) ? take_plain(arrival, &door, frame, 4, probe)
            : version == 6       ? take_plain(arrival, &door, frame, 6, probe)
                                 : take_any(arrival, door, frame))
            frames[kept++] = frame;
    }
    STAT_ADD(arrival->counters->bytes, bytes);
    finish(arrival, frames, kept);
}

static ALWAYS_INLINE void take_alike(struct arrival *arrival, struct express *express,
                                     struct rte_mbuf **frames, unsigned count)
{
    struct worker *worker = arrival->worker;
    unsigned done = express_route(express, worker, frames, 0), kept = done;

    if (LIKELY(done == count) && buffer_admit_whole(worker, arrival->port, express->meta.priority,
                                                    charge_of(express->cells, count))) {
        STAT_ADD(arrival->counters->bytes, express->bytes);
        if (UNLIKELY(arrival->tables->forecast_table))
            forecast_count_bytes(worker, frames, count);
        if (!express->scattered && express->meta.lossless &&
            worker->sw->owners[meta_of(frames[0])->egress] == worker->index)
            queue_add_alike(worker, frames, count, express->cells, express->bytes);
        else
            arrival_pass(arrival, frames, count);
        return;
    }

    const struct doorway door = doorway_of(arrival);
    while (done < count) {
        struct rte_mbuf *frame = frames[done++];

        express->bytes += frame->pkt_len;
        if (take_any(arrival, door, frame))
            frames[kept++] = frame;
        for (unsigned end = express_route(express, worker, frames, done); done < end; done++)
            frames[kept++] = frames[done];
    }
    STAT_ADD(arrival->counters->bytes, express->bytes);
    finish(arrival, frames, kept);
}

static ALWAYS_INLINE void take_burst(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                                     unsigned count)
{
    struct arrival arrival;
    struct express express;

    arrival_open(&arrival, worker, port);
    STAT_ADD(arrival.counters->frames, count);
    worker->progress += count;
    if (count >= EXPRESS_LEAST_FRAMES && express_open(&express, &arrival, frames, count))
        take_alike(&arrival, &express, frames, count);
    else
        take_each(&arrival, frames, count);
}

static void trace_class(struct worker *worker, unsigned port, struct rte_mbuf *frame)
{
    struct arrival arrival;
    struct headers headers;

    if (parse_headers(frame_data(frame), frame->data_len, frame->pkt_len, &headers) != PARSE_OK ||
        is_mac_control(frame_data(frame)))
        return;
    arrival_open(&arrival, worker, port);

    const struct doorway door = doorway_of(&arrival);
    trace_classified(worker, frame, classify(&arrival, &door, &headers),
                     door.trusts_dscp && headers.ip_version);
}

/* A traced frame goes as a burst of its own, so that what changes meanwhile is its doing. */
static __attribute__((noinline)) void take_watched(struct worker *worker, unsigned port,
                                                   struct rte_mbuf **frames, unsigned count)
{
    uint64_t traced = instruments_receive(worker, port, frames, count) | UINT64_C(1) << count;

    for (unsigned done = 0, part; done < count; done += part) {
        part = (unsigned)__builtin_ctzll(traced >> done);
        if (!part) {
            trace_class(worker, port, frames[done]);
            part = 1;
        }
        take_burst(worker, port, frames + done, part);
    }
}

void worker_receive(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count,
                    tick_t now)
{
    worker_begin(worker, now);
    if (UNLIKELY(worker->instrumented))
        take_watched(worker, port, frames, count);
    else
        take_burst(worker, port, frames, count);
}
