/* The rewriting stage, for routed frames whose next hop is known (RFC 1812, 5.2.1). */
#include "dataplane/l2/vlan.h"
#include "dataplane/pipeline/stages.h"

/* The TTL is the low byte of a word whose high half is the checksum (RFC 1624). */
static ALWAYS_INLINE void decrement_ipv4_ttl(uint8_t *ip)
{
    uint32_t word = load32(ip + IPV4_TTL);

    if (RARELY(word >= 0xfffe0000))
        word += 0x10000; /* the end-around carry */
    word += 0x10000 - 1;
    memcpy(ip + IPV4_TTL, &word, sizeof(word));
}

/* `l3` and `version` are constants. */
static ALWAYS_INLINE void rewrite(struct rx_burst *burst, struct rx_frame *frame, unsigned l3,
                                  unsigned version)
{
    struct frame_meta *meta = meta_of(frame->mbuf);
    const struct hop *hop = frame->hop;
    uint8_t *data = frame->data, *ip = data + l3;

    DEBUG_ASSERT(hop && meta->l3 == l3 && meta->ip_version == version);
    if (UNLIKELY(ip[version == 4 ? IPV4_TTL : IPV6_HOP_LIMIT] <= 1)) {
        rx_reject(burst, frame, DROP_TTL);
        return;
    }
    if (UNLIKELY(frame->l3_bytes > hop->mtu)) {
        rx_reject_too_long(burst, frame, hop->mtu);
        return;
    }
    if (version == 4)
        decrement_ipv4_ttl(ip);
    else
        ip[IPV6_HOP_LIMIT]--;
    memcpy(data, hop->macs, sizeof(hop->macs));
    if (UNLIKELY(hop->vlan)) {
        meta->vlan = hop->vlan;
        meta->routed = true;
        frame->vid = RX_VID_STALE;
        frame->verdict = VERDICT_BRIDGE;
        burst->may_bridge = true;
        return;
    }
    meta->egress = (uint8_t)hop->port;
    if (l3 != ETH_BYTES)
        vlan_pop(frame->mbuf);
}

/* A QP caches its next hop and not its route, so a long frame's route is looked up again. */
static NOINLINE void check_route_mtus(struct rx_burst *burst)
{
    const struct fib *fib = burst->tables->fib;

    FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_ROUTE) {
        const struct frame_meta *meta = meta_of(frame->mbuf);
        unsigned ttl = frame->data[meta->l3 + (meta->ip_version == 4 ? IPV4_TTL : IPV6_HOP_LIMIT)];

        if (frame->l3_bytes <= fib->least_route_mtu || ttl <= 1)
            continue;

        const struct route *route =
            fib_lookup(fib, meta->ip_version, frame_destination_bytes(frame->mbuf));
        if (route && route->mtu && frame->l3_bytes > route->mtu)
            rx_reject_too_long(burst, frame, (uint32_t)min_u64(route->mtu, frame->hop->mtu));
    }
}

static ALWAYS_INLINE void rewrite_kind(struct rx_burst *burst, struct rx_frame *frame,
                                       rx_kind_t kind)
{
    if (!kind_has(kind, RX_TAGGED | RX_IPV6))
        rewrite(burst, frame, ETH_BYTES, 4);
    else if (!kind_has(kind, RX_TAGGED))
        rewrite(burst, frame, ETH_BYTES, 6);
    else if (!kind_has(kind, RX_IPV6))
        rewrite(burst, frame, TAGGED_ETH_BYTES, 4);
    else
        rewrite(burst, frame, TAGGED_ETH_BYTES, 6);
}

void rewrite_burst(struct rx_burst *burst)
{
    if (UNLIKELY(burst->tables->fib->least_route_mtu))
        check_route_mtus(burst);
    VISIT_FRAMES(frame, kind, burst, VERDICT_ROUTE, rewrite_kind(burst, frame, kind));
}
