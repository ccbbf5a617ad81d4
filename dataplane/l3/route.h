/* IPv4 and IPv6 forwarding. A function that returns false has ended the frame's way. */
#pragma once

#include "dataplane/l2/bridge.h"
#include "dataplane/l3/nexthop.h"

/*
 * Routes a frame whose QP, if it has one, knows no hop or is due for a look at it. It may end
 * EGRESS_UNPLACED, _HELD or _FENCED.
 */
bool route_look_up(struct arrival *arrival, struct rte_mbuf *frame);

/* The same, without regard to frames that are held for its destination, or fenced. */
bool route_afresh(struct arrival *arrival, struct rte_mbuf *frame);

struct ip_address route_destination(struct rte_mbuf *frame);

/* Has the path policy place the burst's QPs, and routes their frames. Returns how many remain. */
unsigned route_place(struct arrival *arrival, struct rte_mbuf **frames, unsigned count);

static ALWAYS_INLINE uint8_t *route_ttl(uint8_t *ip, unsigned version)
{
    return ip + (version == 4 ? IPV4_TTL : IPV6_HOP_LIMIT);
}

static ALWAYS_INLINE void route_rewrite(uint8_t *data, uint8_t *ip, unsigned version,
                                        const struct hop *hop)
{
    --*route_ttl(ip, version);
    if (version == 4) {
        /* RFC 1624, for one less TTL. The sum is the same in either byte order. */
        uint16_t sum;

        memcpy(&sum, ip + IPV4_CHECKSUM, sizeof(sum));
        sum = (uint16_t)(sum + 1 + (sum >= 0xfffe));
        memcpy(ip + IPV4_CHECKSUM, &sum, sizeof(sum));
    }
    memcpy(data, hop->macs, sizeof(hop->macs));
}

static ALWAYS_INLINE bool route_via(struct arrival *arrival, struct rte_mbuf *frame, uint8_t *data,
                                    unsigned l3, unsigned version, const struct hop *hop)
{
    struct frame_meta *meta = meta_of(frame);
    uint8_t *ip = data + l3;
    unsigned port = hop->port, vlan = hop->vlan;

    if (UNLIKELY(*route_ttl(ip, version) <= 1))
        return punt_error(arrival, frame, DROP_TTL);
    if (UNLIKELY(frame->pkt_len - l3 > hop->mtu))
        return punt_error(arrival, frame, DROP_MTU);
    route_rewrite(data, ip, version, hop);
    if (UNLIKELY(vlan)) {
        meta->vlan = (uint16_t)vlan;
        meta->routed = true;
        return bridge_forward(arrival, frame);
    }
    if (UNLIKELY(l3 != ETH_BYTES))
        bridge_untag(frame);
    meta->egress = (uint16_t)port;
    return true;
}
