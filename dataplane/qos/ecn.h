/* ECN marking (RFC 3168). It touches neither the UDP checksum nor anything under the ICRC. */
#pragma once

#include "dataplane/state.h"

/* The shift of the ECN field within the second byte of the IP header. */
static inline unsigned ecn_shift(unsigned ip_version)
{
    return ip_version == 4 ? 0 : 4;
}

static inline unsigned ecn_bits(struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);

    return meta->ip_version
               ? frame_data(frame)[meta->l3 + 1] >> ecn_shift(meta->ip_version) & ECN_MASK
               : 0;
}

static inline bool ecn_capable(struct rte_mbuf *frame)
{
    return ecn_bits(frame) != 0;
}

/* Marks an IP frame, and counts that nowhere. */
void ecn_force(struct rte_mbuf *frame);

/* Asks the marking policy about the first frames of a queue, and marks those that it chooses. */
void ecn_mark_burst(struct worker *worker, unsigned port, unsigned priority,
                    struct rte_mbuf *const *frames, unsigned count, uint32_t bytes);
