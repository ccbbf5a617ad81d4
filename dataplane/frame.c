#include "dataplane/frame.h"

struct headers frame_headers(const struct rte_mbuf *frame)
{
    struct headers headers;

    if (parse_headers(frame_data(frame), frame->data_len, frame->pkt_len, &headers) != PARSE_OK)
        headers.roce = headers.has_ports = false;
    return headers;
}
