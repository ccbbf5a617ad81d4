#include "tools/lab/engine/host_buffer.h"

#include <stdlib.h>

#include "lib/net/pfc.h"
#include "tools/lab/engine/wire.h"

#define GIGABIT UINT64_C(1000000000)

struct host_buffer {
    struct frame_list frames;
    uint64_t bytes;
    uint64_t xoff_bytes, xon_bytes, headroom_bytes;
    uint64_t limit_bytes; /* while it pauses: its use at XOFF, and the headroom */
    pace_t drain_pace;
    uint8_t lossless;
    tick_t drained_at; /* of the first frame */
    tick_t renew_at;   /* TICK_NEVER unless it pauses */
};

/* What Linux's mlx5 driver sets aside for the default cable of 7 m. */
static uint64_t connectx_headroom(uint64_t speed_bps, uint32_t mtu)
{
    return 316 * max_u64(speed_bps, 40 * GIGABIT) / GIGABIT + 272 * (uint64_t)mtu / 100;
}

int host_buffer_create(struct station *station, const struct host_buffer_settings *settings,
                       uint8_t lossless, struct error *error)
{
    const struct host_spec *spec = host_spec(station->host);
    uint32_t longest = host_max_frame_bytes(spec);

    station->buffer = malloc(sizeof(*station->buffer));
    if (!station->buffer)
        return error_no_memory(error);
    *station->buffer = (struct host_buffer){
        .xoff_bytes = settings->xoff_bytes,
        .xon_bytes = sub_floor(settings->xoff_bytes, longest),
        .headroom_bytes = settings->headroom_bytes == SETTING_AUTO
                              ? connectx_headroom(spec->speed_bps, longest - ETH_BYTES)
                              : settings->headroom_bytes,
        .limit_bytes = UINT64_MAX,
        .drain_pace =
            pace_of(settings->drain_bps == SETTING_AUTO ? spec->speed_bps : settings->drain_bps),
        .lossless = lossless,
        .renew_at = TICK_NEVER,
    };
    return 0;
}

static void send_pfc(struct station *station, uint16_t quanta)
{
    struct network *network = station->network;
    struct host_buffer *buffer = station->buffer;
    struct pfc_message message = {.enabled = buffer->lossless};
    pace_t pace = network->wires[station->ends[0]].pace;

    FOR_EACH_BIT (priority, buffer->lossless)
        message.quanta[priority] = quanta;
    network_send_pfc(network, station->ends[0], &message);
    buffer->renew_at = quanta ? network->now + pfc_duration(pace, quanta / 2) : TICK_NEVER;
}

static tick_t drain_time(const struct host_buffer *buffer)
{
    return pace_ticks(buffer->drain_pace, wire_bytes(buffer->frames.first->mbuf.pkt_len));
}

bool host_buffer_take(struct station *station, struct lab_frame *frame)
{
    struct network *network = station->network;
    struct host_buffer *buffer = station->buffer;
    const struct headers headers = frame_headers(&frame->mbuf);
    const uint8_t *priorities = host_spec(station->host)->dscp_priority;

    if (!headers.ip_version ||
        !(buffer->lossless >> priorities[headers.traffic_class >> DSCP_SHIFT] & 1))
        return false;
    if (buffer->bytes + frame->mbuf.pkt_len > buffer->limit_bytes) {
        network->losses[station->rx_ends->wire].host_buffer++;
        frame_free(&network->pool, frame);
        return true;
    }
    frame_list_add(&buffer->frames, frame);
    buffer->bytes += frame->mbuf.pkt_len;
    if (buffer->frames.count == 1)
        buffer->drained_at = network->now + drain_time(buffer);
    if (buffer->bytes > buffer->xoff_bytes && buffer->renew_at == TICK_NEVER) {
        buffer->limit_bytes = buffer->bytes + buffer->headroom_bytes;
        send_pfc(station, PFC_MAX_QUANTA);
    }
    return true;
}

tick_t host_buffer_serve(struct station *station)
{
    struct network *network = station->network;
    struct host_buffer *buffer = station->buffer;

    while (buffer->frames.count && buffer->drained_at <= network->now) {
        struct lab_frame *frame = frame_list_take(&buffer->frames);
        const struct rte_mbuf *mbuf = &frame->mbuf;

        buffer->bytes -= mbuf->pkt_len;
        if (buffer->frames.count)
            buffer->drained_at += drain_time(buffer);
        host_receive(station->host, frame_data(mbuf), mbuf->data_len, mbuf->pkt_len, network->now);
        frame_free(&network->pool, frame);
    }
    if (buffer->renew_at != TICK_NEVER && buffer->bytes <= buffer->xon_bytes) {
        buffer->limit_bytes = UINT64_MAX;
        send_pfc(station, 0);
    } else if (buffer->renew_at <= network->now) {
        send_pfc(station, PFC_MAX_QUANTA);
    }
    return min_u64(buffer->renew_at, buffer->frames.count ? buffer->drained_at : TICK_NEVER);
}
