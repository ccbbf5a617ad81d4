#include "tools/gen/port.h"

static void deliver_to_host(struct host *host, const struct rte_mbuf *frame, tick_t now)
{
    uint8_t gathered[GEN_PORT_MAX_FRAME_BYTES];
    uint32_t readable = (uint32_t)min_u64(frame->pkt_len, sizeof(gathered));

    host_receive(host, rte_pktmbuf_read(frame, 0, readable, gathered), readable, frame->pkt_len,
                 now);
}

/* Empties the ring, since a pause may be its last frame. The loop is bounded against a flood. */
static bool receive(struct gen_port *port, tick_t now)
{
    struct rte_mbuf *frames[GEN_PORT_BURST];
    uint64_t total = 0;
    uint16_t count;

    do {
        count = device_rx_burst(port->device, 0, frames, GEN_PORT_BURST);
        for (uint16_t i = 0; i < count; i++)
            deliver_to_host(port->host, frames[i], now);
        rte_pktmbuf_free_bulk(frames, count);
        total += count;
    } while (count && total < 2 * port->config->ring_frames);
    return total;
}

static void make_burst(struct gen_port *port, tick_t now)
{
    while (port->held_count < GEN_PORT_BURST && host_deadline(port->host) <= now) {
        struct rte_mbuf *frame = rte_pktmbuf_alloc(port->pool);

        if (!frame)
            return;
        frame->pkt_len = host_transmit(port->host, rte_pktmbuf_mtod(frame, uint8_t *), now);
        frame->data_len = (uint16_t)frame->pkt_len;
        if (!frame->pkt_len) {
            rte_pktmbuf_free(frame);
            return;
        }
        port->held[port->held_count++] = frame;
    }
}

static bool transmit(struct gen_port *port, tick_t now)
{
    if (!port->held_count)
        make_burst(port, now);
    if (!port->held_count)
        return false;

    uint16_t taken = device_tx_burst(port->device, port->held, port->held_count);
    port->held_count -= taken;
    memmove(port->held, port->held + taken, port->held_count * sizeof(*port->held));
    return taken;
}

bool gen_port_poll(struct gen_port *port, tick_t now)
{
    bool received = receive(port, now);

    return transmit(port, now) || received;
}

uint64_t gen_port_held_bytes(const struct gen_port *port)
{
    uint64_t bytes = 0;

    for (uint16_t i = 0; i < port->held_count; i++)
        bytes += port->held[i]->pkt_len;
    return bytes;
}

void gen_port_close(struct gen_port *port)
{
    rte_pktmbuf_free_bulk(port->held, port->held_count);
    host_free(port->host);
    if (port->device)
        device_close(port->device);
}
