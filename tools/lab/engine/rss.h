/* Receive-side scaling, as a NIC does it: by the addresses and the UDP source port. */
#pragma once

#include "dataplane/frame.h"
#include "lib/config/config.h"
#include "lib/random.h"

static inline unsigned rss_queue(const struct port_config *config, const struct rte_mbuf *frame)
{
    const uint8_t *data = frame_data(frame);
    struct headers headers;

    if (config->rx_queues == 1 ||
        parse_headers(data, frame->data_len, frame->pkt_len, &headers) != PARSE_OK ||
        !headers.ip_version || !headers.has_ports)
        return 0;

    unsigned first = headers.l3 + (headers.ip_version == 4 ? IPV4_SOURCE : IPV6_SOURCE);
    return (unsigned)(mix_bytes(0, data + first, headers.l4 + UDP_DESTINATION - first) %
                      config->rx_queues);
}
