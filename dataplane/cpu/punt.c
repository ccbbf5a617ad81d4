#include "dataplane/cpu/punt.h"

#include "dataplane/l2/mac.h"
#include "dataplane/state.h"

#define MSGS_PER_COLLECTION 64

#define ICMPV6_ROUTER_SOLICITATION 133
#define ICMPV6_REDIRECT 137
#define PROTOCOL_OSPF 89
#define PROTOCOL_VRRP 112
#define BGP_PORT 179
#define BFD_PORT 3784
#define BFD_MULTIHOP_PORT 4784

/* CoPP: each class's token bucket on each port, as frames a second and burst size. */
static const struct {
    uint32_t rate, burst;
} limits[PUNT_CLASSES] = {
    [PUNT_LINK] = {200, 64},       [PUNT_NEIGHBOR] = {2000, 1024}, [PUNT_RESOLVE] = {2000, 1024},
    [PUNT_ROUTING] = {20000, 512}, [PUNT_LOCAL] = {10000, 512},    [PUNT_GROUP] = {500, 64},
    [PUNT_ERROR] = {500, 64},      [PUNT_TOO_LONG] = {2000, 256},
};

bool is_discovery(const uint8_t *frame, uint32_t length, const struct headers *headers)
{
    return headers->type == TYPE_ARP ||
           (headers->ip_version == 6 && headers->protocol == PROTOCOL_ICMPV6 &&
            length > headers->l4 && frame[headers->l4] >= ICMPV6_ROUTER_SOLICITATION &&
            frame[headers->l4] <= ICMPV6_REDIRECT);
}

static bool is_routing(const uint8_t *frame, const struct headers *headers)
{
    if (!headers->has_ports)
        return headers->protocol == PROTOCOL_OSPF || headers->protocol == PROTOCOL_VRRP;

    unsigned source = load_be16(frame + headers->l4);
    unsigned destination = load_be16(frame + headers->l4 + UDP_DESTINATION);
    return headers->protocol == PROTOCOL_TCP
               ? source == BGP_PORT || destination == BGP_PORT
               : destination == BFD_PORT || destination == BFD_MULTIHOP_PORT;
}

static enum punt_class class_of(const struct rte_mbuf *frame)
{
    const uint8_t *data = frame_data(frame);
    const struct headers headers = frame_headers(frame);

    if (is_discovery(data, frame->data_len, &headers))
        return PUNT_NEIGHBOR;
    if (is_routing(data, &headers))
        return PUNT_ROUTING;
    return is_group_mac(data + ETH_DESTINATION) ? PUNT_GROUP : PUNT_LOCAL;
}

/* The policer. Returns a message to fill and commit; null if over the rate or the ring is full. */
static struct msg *reserve_msg(struct worker *worker, unsigned port, enum punt_class kind,
                               unsigned vlan, size_t length)
{
    tick_t *bucket_full_at = &worker->punts->bucket_full_at[port][kind];
    tick_t cost = TICKS_PER_S / limits[kind].rate;

    if (*bucket_full_at >= worker->now + cost * limits[kind].burst)
        return NULL;
    *bucket_full_at = max_u64(*bucket_full_at, worker->now) + cost;
    return msg_ring_reserve(&worker->punts->rings[kind],
                            &(struct msg){(uint16_t)length, (uint16_t)port, (uint16_t)vlan, kind});
}

static bool copy_to_control(struct worker *worker, struct rte_mbuf *frame, enum punt_class kind)
{
    const struct frame_meta *meta = meta_of(frame);
    size_t tag_bytes = meta->l3 - ETH_BYTES;
    struct msg *msg =
        reserve_msg(worker, meta->ingress, kind, meta->vlan, frame->data_len - tag_bytes);

    if (!msg)
        return false;
    memcpy(msg->bytes, frame_data(frame), ETH_TYPE);
    memcpy(msg->bytes + ETH_TYPE, frame_data(frame) + ETH_TYPE + tag_bytes, msg->length - ETH_TYPE);
    msg_ring_commit(&worker->punts->rings[kind], msg);
    return true;
}

static bool ingress_has_tap(const struct worker *worker, struct rte_mbuf *frame)
{
    return fib_has_tap(worker->tables->fib,
                       interface_of(meta_of(frame)->ingress, meta_of(frame)->vlan));
}

void punt_frame(struct worker *worker, struct rte_mbuf *frame)
{
    bool link_local = is_link_local_mac(frame_data(frame) + ETH_DESTINATION);
    bool has_receiver = link_local ? worker->punts != NULL : ingress_has_tap(worker, frame);

    if (!has_receiver || copy_to_control(worker, frame, link_local ? PUNT_LINK : class_of(frame)))
        ingress_consume(worker, frame);
    else
        ingress_drop(worker, frame, DROP_CONTROL_LIMIT);
}

bool punt_copy(struct worker *worker, struct rte_mbuf *frame)
{
    return ingress_has_tap(worker, frame) && copy_to_control(worker, frame, class_of(frame));
}

void punt_error(struct worker *worker, struct rte_mbuf *frame, enum drop_reason reason)
{
    if (ingress_has_tap(worker, frame))
        copy_to_control(worker, frame, PUNT_ERROR);
    ingress_drop(worker, frame, reason);
}

void punt_too_long(struct worker *worker, struct rte_mbuf *frame, uint32_t mtu)
{
    const struct frame_meta *meta = meta_of(frame);
    const size_t quoted =
        min_u64(frame->data_len - meta->l3, sizeof(struct too_long_packet) - sizeof(mtu));
    struct msg *msg =
        ingress_has_tap(worker, frame)
            ? reserve_msg(worker, meta->ingress, PUNT_TOO_LONG, 0, sizeof(mtu) + quoted)
            : NULL;

    if (msg) {
        memcpy(mempcpy(msg->bytes, &mtu, sizeof(mtu)), frame_data(frame) + meta->l3, quoted);
        msg_ring_commit(&worker->punts->rings[PUNT_TOO_LONG], msg);
    }
    ingress_drop(worker, frame, DROP_MTU);
}

void punt_resolve(struct worker *worker, unsigned port, const struct path *path)
{
    struct msg *msg = reserve_msg(worker, port, PUNT_RESOLVE, 0, sizeof(*path));

    if (!msg)
        return;
    memcpy(msg->bytes, path, sizeof(*path));
    msg_ring_commit(&worker->punts->rings[PUNT_RESOLVE], msg);
}

unsigned punt_collect(struct sw *sw, void (*take)(void *context, const struct msg *msg),
                      void *context)
{
    unsigned total = 0;

    for (unsigned kind = 0; kind < PUNT_CLASSES; kind++) {
        for (unsigned worker = 0; worker < sw->worker_count && sw->options.has_slow_path;
             worker++) {
            struct msg_ring *ring = &sw->workers[worker].punts->rings[kind];
            const struct msg *msg;

            for (unsigned n = 0; n < MSGS_PER_COLLECTION && (msg = msg_ring_peek(ring)); n++) {
                take(context, msg);
                msg_ring_consume(ring, msg);
                total++;
            }
        }
    }
    return total;
}
