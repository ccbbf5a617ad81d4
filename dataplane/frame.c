#include "dataplane/frame.h"

struct headers frame_headers(const struct rte_mbuf *frame)
{
    struct headers headers;

    parse_headers(frame_data(frame), frame->data_len, frame->pkt_len, &headers);
    return headers;
}

void frame_pad(struct rte_mbuf *frame)
{
    if (frame->data_len == frame->pkt_len) {
        memset(frame_data(frame) + frame->data_len, 0, ETH_MIN_FRAME_BYTES - frame->pkt_len);
        frame->data_len = ETH_MIN_FRAME_BYTES;
    }
    frame->pkt_len = ETH_MIN_FRAME_BYTES;
}
