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
        rx_reject(burst, frame, DROP_MTU);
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

void rewrite_burst(struct rx_burst *burst)
{
    FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_ROUTE) {
        if (LIKELY(!(frame->flags & (RX_TAGGED | RX_IPV6))))
            rewrite(burst, frame, ETH_BYTES, 4);
        else if (!(frame->flags & RX_TAGGED))
            rewrite(burst, frame, ETH_BYTES, 6);
        else if (!(frame->flags & RX_IPV6))
            rewrite(burst, frame, TAGGED_ETH_BYTES, 4);
        else
            rewrite(burst, frame, TAGGED_ETH_BYTES, 6);
    }
}
