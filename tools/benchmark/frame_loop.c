#include "tools/benchmark/frame_loop.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include <pcap/pcap.h>

int frame_loop_load(struct frame_loop *loop, const char *path, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    pcap_t *file = pcap_open_offline(path, cause);
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    bool fits = true;

    if (!file)
        return error_set(error, EINVAL, "%s", cause);
    while (fits && pcap_next_ex(file, &header, &bytes) == 1) {
        fits = loop->count < LOOP_FRAMES && header->caplen <= LOOP_FRAME_BYTES &&
               (!loop->count || header->caplen == loop->length);
        if (fits)
            memcpy(loop->frames[loop->count++], bytes, loop->length = header->caplen);
    }
    pcap_close(file);
    return fits && loop->count
               ? 0
               : error_set(error, EINVAL, "%s must have 1 to %d frames of one size, up to %d bytes",
                           path, LOOP_FRAMES, LOOP_FRAME_BYTES);
}

uint8_t *frame_loop_fill(struct frame_loop *loop, struct rte_mbuf *frame)
{
    const uint8_t *bytes = loop->frames[loop->next];

    loop->next = loop->next + 1 < loop->count ? loop->next + 1 : 0;
    frame->pkt_len = frame->data_len = (uint16_t)loop->length;
    return memcpy((uint8_t *)frame->buf_addr + frame->data_off, bytes, LOOP_FRAME_BYTES);
}
