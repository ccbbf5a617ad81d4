#include "dataplane/cpu/punt.h"

#include "dataplane/l2/bridge.h"

#define MSGS_PER_COLLECTION 64

#define ICMPV6_ROUTER_SOLICITATION 133
#define ICMPV6_REDIRECT 137
#define IPV4_DONT_FRAGMENT 0x4000
#define PROTOCOL_OSPF 89
#define PROTOCOL_VRRP 112
#define BGP_PORT 179
#define BFD_PORT 3784
#define BFD_MULTIHOP_PORT 4784

/* Frames a second on each port, and how many may come at once. */
static const struct {
    uint32_t rate, burst;
} limits[PUNT_CLASSES] = {
    [PUNT_LINK] = {200, 64},       [PUNT_NEIGHBOR] = {2000, 1024}, [PUNT_RESOLVE] = {2000, 1024},
    [PUNT_ROUTING] = {20000, 512}, [PUNT_LOCAL] = {10000, 512},    [PUNT_GROUP] = {500, 64},
    [PUNT_ERROR] = {500, 64},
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
    struct headers headers;

    parse_headers(data, frame->data_len, frame->pkt_len, &headers);
    if (is_discovery(data, frame->data_len, &headers))
        return PUNT_NEIGHBOR;
    if (is_routing(data, &headers))
        return PUNT_ROUTING;
    return is_group_mac(data + ETH_DESTINATION) ? PUNT_GROUP : PUNT_LOCAL;
}

/* A letter to fill and post, or null if its class is over its rate or its mailbox is full. */
static struct msg *draft(struct arrival *arrival, enum punt_class kind, unsigned vlan,
                         size_t length)
{
    struct worker *worker = arrival->worker;
    tick_t *paid_until = &worker->punts->paid_until[arrival->port][kind];
    tick_t cost = TICKS_PER_S / limits[kind].rate;

    if (*paid_until >= worker->now + cost * limits[kind].burst)
        return NULL;
    *paid_until = max_u64(*paid_until, worker->now) + cost;
    return msg_ring_reserve(
        &worker->punts->boxes[kind],
        &(struct msg){(uint16_t)length, (uint16_t)arrival->port, (uint16_t)vlan, kind});
}

static bool post_frame(struct arrival *arrival, struct rte_mbuf *frame, enum punt_class kind)
{
    const struct frame_meta *meta = meta_of(frame);
    size_t tag_bytes = meta->l3 - ETH_BYTES;
    struct msg *msg = draft(arrival, kind, meta->vlan, frame->data_len - tag_bytes);

    if (!msg)
        return false;
    memcpy(msg->bytes, frame_data(frame), ETH_TYPE);
    memcpy(msg->bytes + ETH_TYPE, frame_data(frame) + ETH_TYPE + tag_bytes, msg->length - ETH_TYPE);
    msg_ring_commit(&arrival->worker->punts->boxes[kind], msg);
    return true;
}

static bool came_by_tap(const struct arrival *arrival, struct rte_mbuf *frame)
{
    return fib_has_tap(arrival->tables->fib, interface_of(arrival->port, meta_of(frame)->vlan));
}

static bool hand_over(struct arrival *arrival, struct rte_mbuf *frame, enum punt_class kind)
{
    return post_frame(arrival, frame, kind) ? arrival_consume(arrival, frame)
                                            : arrival_drop(arrival, frame, DROP_CONTROL_LIMIT);
}

bool punt_local(struct arrival *arrival, struct rte_mbuf *frame)
{
    if (is_link_local_mac(frame_data(frame) + ETH_DESTINATION))
        return punt_link_local(arrival, frame);
    return came_by_tap(arrival, frame) ? hand_over(arrival, frame, class_of(frame))
                                       : arrival_consume(arrival, frame);
}

bool punt_link_local(struct arrival *arrival, struct rte_mbuf *frame)
{
    return arrival->worker->punts ? hand_over(arrival, frame, PUNT_LINK)
                                  : arrival_consume(arrival, frame);
}

bool punt_copy(struct arrival *arrival, struct rte_mbuf *frame)
{
    return came_by_tap(arrival, frame) && post_frame(arrival, frame, class_of(frame));
}

bool punt_error(struct arrival *arrival, struct rte_mbuf *frame, enum drop_reason reason)
{
    const struct frame_meta *meta = meta_of(frame);
    /* The kernel would answer with fragments, not with an error. */
    bool fragmentable =
        reason == DROP_MTU && meta->ip_version == 4 &&
        !(load_be16(frame_data(frame) + meta->l3 + IPV4_FRAGMENT) & IPV4_DONT_FRAGMENT);

    if (!fragmentable && came_by_tap(arrival, frame))
        post_frame(arrival, frame, PUNT_ERROR);
    return arrival_drop(arrival, frame, reason);
}

void punt_resolve(struct arrival *arrival, const struct path *path)
{
    struct msg *msg = draft(arrival, PUNT_RESOLVE, 0, sizeof(*path));

    if (!msg)
        return;
    memcpy(msg->bytes, path, sizeof(*path));
    msg_ring_commit(&arrival->worker->punts->boxes[PUNT_RESOLVE], msg);
}

unsigned punt_collect(struct sw *sw, void (*take)(void *context, const struct msg *msg),
                      void *context)
{
    unsigned total = 0;

    for (unsigned kind = 0; kind < PUNT_CLASSES; kind++) {
        for (unsigned worker = 0; worker < sw->worker_count && sw->options.has_slow_path;
             worker++) {
            struct msg_ring *box = &sw->workers[worker].punts->boxes[kind];
            const struct msg *msg;

            for (unsigned n = 0; n < MSGS_PER_COLLECTION && (msg = msg_ring_peek(box)); n++) {
                take(context, msg);
                msg_ring_consume(box, msg);
                total++;
            }
        }
    }
    return total;
}
