#include "tools/lab/engine/link_capture.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "lib/net/icrc.h"
#include "tools/lab/engine/frames.h"

#define SNAPSHOT_BYTES 65535

struct link_capture_record {
    TAILQ_ENTRY(link_capture_record) link;
    tick_t at;
    uint32_t length;
    uint8_t bytes[];
};

struct link_capture {
    char *path;
    pcap_t *pcap;
    pcap_dumper_t *dumper;
    tick_t from;
    uint64_t frames_left;
    bool out_of_memory;
    int write_errno; /* of the first write that failed, since the stream keeps only a flag */
    TAILQ_HEAD(records, link_capture_record) held; /* not yet written, sorted by time */
    struct link_capture_record *latest;            /* the last one added, while it is still held */
};

int link_capture_open(const char *path, tick_t from, uint64_t max_frames,
                      struct link_capture **capture, struct error *error)
{
    struct link_capture *made = calloc(1, sizeof(*made));
    int result = 0;

    if (!made)
        return error_no_memory(error);
    TAILQ_INIT(&made->held);
    made->from = from;
    made->frames_left = max_frames;
    made->path = strdup(path);
    made->pcap = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, SNAPSHOT_BYTES,
                                                      PCAP_TSTAMP_PRECISION_NANO);
    if (!made->path || !made->pcap)
        result = error_no_memory(error);
    else if (!(made->dumper = pcap_dump_open(made->pcap, path)))
        result = error_set(error, EIO, "cannot write %s", pcap_geterr(made->pcap));
    if (result)
        link_capture_close(made);
    else
        *capture = made;
    return result;
}

static void write_before(struct link_capture *capture, tick_t limit)
{
    for (struct link_capture_record *record = TAILQ_FIRST(&capture->held), *next;
         record && record->at < limit; record = next) {
        const struct pcap_pkthdr header = {
            .ts = {(time_t)(record->at / TICKS_PER_S),
                   (suseconds_t)(record->at % TICKS_PER_S / TICKS_PER_NS)},
            .caplen = record->length,
            .len = record->length,
        };

        if (capture->frames_left && !capture->write_errno) {
            capture->frames_left--;
            pcap_dump((u_char *)capture->dumper, &header, record->bytes);
            if (ferror(pcap_dump_file(capture->dumper)))
                capture->write_errno = errno;
        }
        next = TAILQ_NEXT(record, link);
        if (capture->latest == record)
            capture->latest = NULL;
        TAILQ_REMOVE(&capture->held, record, link);
        free(record);
    }
}

/*
 * Inserts by time. Each direction's frames arrive in order, so the search starts at the last one.
 */
static void insert_by_time(struct link_capture *capture, struct link_capture_record *record)
{
    struct link_capture_record *before =
        capture->latest ? capture->latest : TAILQ_LAST(&capture->held, records);

    while (before && TAILQ_NEXT(before, link) && TAILQ_NEXT(before, link)->at <= record->at)
        before = TAILQ_NEXT(before, link);
    while (before && before->at > record->at)
        before = TAILQ_PREV(before, records, link);
    if (before)
        TAILQ_INSERT_AFTER(&capture->held, before, record, link);
    else
        TAILQ_INSERT_HEAD(&capture->held, record, link);
    capture->latest = record;
}

void link_capture_frame(struct link_capture *capture, const struct rte_mbuf *frame, tick_t at,
                        tick_t settled_at)
{
    uint32_t length = frame->pkt_len;
    struct headers headers;

    write_before(capture, settled_at);
    if (at < capture->from || !capture->frames_left)
        return;

    struct link_capture_record *record = calloc(1, sizeof(*record) + length);
    capture->out_of_memory |= !record;
    if (!record)
        return;
    record->at = at;
    record->length = length;
    memcpy(record->bytes, frame_data(frame), frame->data_len);
    if (frame->ol_flags & FRAME_ABRIDGED &&
        parse_headers(record->bytes, length, length, &headers) == PARSE_OK && headers.ip_version &&
        headers.roce)
        icrc_write(record->bytes, &headers);
    insert_by_time(capture, record);
}

int link_capture_flush(struct link_capture *capture, struct error *error)
{
    write_before(capture, TICK_NEVER);
    if (capture->out_of_memory)
        return error_no_memory(error);
    if (!capture->write_errno && pcap_dump_flush(capture->dumper))
        capture->write_errno = errno;
    if (capture->write_errno)
        return error_set(error, EIO, "cannot write %s: %s", capture->path,
                         strerror(capture->write_errno));
    return 0;
}

void link_capture_close(struct link_capture *capture)
{
    if (!capture)
        return;
    write_before(capture, TICK_NEVER);
    if (capture->dumper)
        pcap_dump_close(capture->dumper);
    if (capture->pcap)
        pcap_close(capture->pcap);
    free(capture->path);
    free(capture);
}
