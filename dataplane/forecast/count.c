/* Counts the payload between the hosts of each forecast, by which its job is judged. */
#include "dataplane/paths/paths.h"
#include "dataplane/pipeline/rx_burst.h"

#define TCP_OFFSET 12

static uint64_t payload_of(const struct rte_mbuf *frame)
{
    const uint8_t *data = frame_data(frame);
    struct headers headers;

    if (parse_headers(data, frame->data_len, frame->pkt_len, &headers) != PARSE_OK ||
        !headers.has_ports)
        return 0;

    const uint8_t *l4 = data + headers.l4;
    uint64_t bytes = (uint64_t)headers.l3 + headers.ip_bytes - headers.l4;
    if (headers.roce)
        return opcode_carries_data(l4[UDP_BYTES + BTH_OPCODE])
                   ? bytes - UDP_BYTES - BTH_BYTES - ICRC_BYTES
                   : 0;
    if (headers.protocol == PROTOCOL_TCP && frame->data_len > headers.l4 + TCP_OFFSET)
        return sub_floor(bytes, (uint64_t)(l4[TCP_OFFSET] >> 4) * 4);
    return 0;
}

static void count_pair_bytes(struct pair_counter *counter, uint64_t bytes, uint8_t priority,
                             tick_t gap, tick_t now)
{
    if (!counter->bytes || now - counter->last_at > gap) {
        for (unsigned i = PAIR_COUNTER_BURSTS - 1; i > 0; i--)
            WRITE_ONCE(counter->began_at[i], counter->began_at[i - 1]);
        WRITE_ONCE(counter->began_at[0], now);
    }
    WRITE_ONCE(counter->last_at, now);
    WRITE_ONCE(counter->priority, priority);
    STAT_ADD(counter->bytes, bytes);
}

void forecast_count_bytes(struct rx_burst *burst)
{
    const struct forecast_table *forecast_table = burst->tables->forecast_table;
    struct worker *worker = burst->worker;

    FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_WAIT_FENCE) {
        const struct frame_meta *meta = meta_of(frame->mbuf);

        if (!meta->ip_version)
            continue;

        const struct pair_entry *pair = forecast_table_pair(
            forecast_table, address_pair(frame_data(frame->mbuf) + meta->l3, meta->ip_version));
        uint64_t bytes = pair->tally ? payload_of(frame->mbuf) : 0;
        if (bytes)
            count_pair_bytes(&worker->paths->forecast.tallies[pair->tally - 1], bytes,
                             meta->priority, pair->gap, worker->now);
    }
}
