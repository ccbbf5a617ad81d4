/* Chooses each frame to send and when: CNPs, then ACKs, then ARP and ND, then data. */
#include "lib/host/internal.h"

#define DISCOVERY_PRIORITY 0

static bool is_open(const struct host *host, unsigned priority)
{
    return !(host->pfc.paused >> priority & 1);
}

static bool cnp_is_ready(const struct host *host)
{
    return !TAILQ_EMPTY(&host->cnps) && is_open(host, host->cnp_priority);
}

static unsigned ready_ack_txqs(const struct host *host)
{
    return host->txqs_with_acks & ~host->pfc.paused;
}

static bool control_is_ready(const struct host *host)
{
    return ready_ack_txqs(host) || cnp_is_ready(host) ||
           (host->discovery.job_count && is_open(host, DISCOVERY_PRIORITY));
}

static uint32_t transmit_control(struct host *host, uint8_t *buffer)
{
    unsigned ack_txqs = ready_ack_txqs(host);

    if (cnp_is_ready(host))
        return responder_transmit_cnp(TAILQ_FIRST(&host->cnps), buffer);
    if (ack_txqs) {
        const struct host_txq *highest = &host->txqs[31 - __builtin_clz(ack_txqs)];

        return responder_transmit_ack(TAILQ_FIRST(&highest->acks), buffer);
    }
    host->counters.discovery_sent++;
    return discovery_transmit(&host->discovery, &host->spec, buffer);
}

/* The QP that has been free to send for longest, or will be soonest. */
static ALWAYS_INLINE struct arbiter_entry next_sender(const struct host *host)
{
    struct arbiter_entry first = {TICK_NEVER, NULL};

    FOR_EACH_BIT (priority, host->txqs_with_data & ~host->pfc.paused) {
        struct arbiter_entry entry = host->txqs[priority].heap[0];

        entry.at = max_u64(entry.at, host->pfc.opened_at[priority]);
        if (entry.at < first.at)
            first = entry;
    }
    return first;
}

uint32_t host_transmit(struct host *host, uint8_t *buffer, tick_t now)
{
    if (UNLIKELY(now >= host->pfc.change_at)) {
        host_pfc_advance(&host->pfc, now);
        ack_timers_update(host);
    }
    if (UNLIKELY(now >= host->timer_at))
        ack_timers_run(host, now);
    if (now < host->line_free_at)
        return 0;

    /* Only waiting data may backdate a frame's start, so idle time gives no credit. */
    struct arbiter_entry entry = next_sender(host);
    tick_t earliest = max_u64(host->line_free_at, sub_floor(now, host->spec.catch_up));
    tick_t start = max_u64(earliest, min_u64(entry.at, now));
    uint32_t length;

    if (control_is_ready(host))
        length = transmit_control(host, buffer);
    else if (entry.qp && entry.at <= now)
        length = requester_transmit(entry.qp, buffer, start, now);
    else
        return 0;
    host->line_free_at = start + pace_ticks(host->pace, wire_bytes(length));
    host->counters.tx_packets++;
    host->counters.tx_bytes += length;
    return length;
}

tick_t host_deadline(const struct host *host)
{
    tick_t frame_at =
        max_u64(host->line_free_at, control_is_ready(host) ? 0 : next_sender(host).at);

    return min_u64(frame_at, min_u64(host->pfc.change_at, host->timer_at));
}
