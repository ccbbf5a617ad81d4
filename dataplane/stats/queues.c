#include "dataplane/stats/queues.h"

#include "dataplane/state.h"

static struct pause_stats read_pause(const struct pause_timer *timer, tick_t now)
{
    tick_t total = READ_ONCE(timer->total), until = READ_ONCE(timer->until);

    return (struct pause_stats){until, total, sub_floor(total, sub_floor(until, now))};
}

double queue_stats_area(const struct sw *sw, unsigned port, unsigned priority, tick_t now)
{
    const struct queue *queue = &sw->ports[port].queues[priority];
    double area;

    __atomic_load(&queue->byte_ticks, &area, __ATOMIC_RELAXED);
    return area +
           (double)READ_ONCE(queue->bytes) * (double)sub_floor(now, READ_ONCE(queue->changed_at));
}

struct queue_stats queue_stats_read(const struct sw *sw, unsigned port, unsigned priority,
                                    tick_t now)
{
    const struct port *state = &sw->ports[port];
    const struct queue *queue = &state->queues[priority];
    struct queue_stats stats = {
        .bytes = READ_ONCE(queue->bytes),
        .frames = READ_ONCE(queue->frames),
        .departures = READ_ONCE(queue->departures),
        .cleared_at = READ_ONCE(sw->workers[sw->owners[port]].cleared_at),
        .byte_ticks = queue_stats_area(sw, port, priority, now),
        .pausing = port_pausing(sw, port) >> priority & 1,
        .imposed = read_pause(&state->imposed[priority], now),
        .lapsed = READ_ONCE(state->lapsed) >> priority & 1,
        .obeyed = read_pause(&state->obeyed[priority], now),
        .last_xoff = READ_ONCE(state->last_xoff[priority]),
    };

    counters_add(&stats.counters, &state->counters.queues[priority], sizeof(stats.counters));
    return stats;
}

double queue_stats_mean(const struct sw *sw, unsigned port, unsigned priority, tick_t now)
{
    struct queue_stats stats = queue_stats_read(sw, port, priority, now);
    tick_t elapsed = sub_floor(now, stats.cleared_at);

    return elapsed ? stats.byte_ticks / (double)elapsed : 0;
}

void queue_histogram_read(const struct sw *sw, unsigned port, unsigned priority, tick_t now,
                          tick_t histogram[QUEUE_BUCKETS])
{
    const struct port *state = &sw->ports[port];
    const struct queue *queue = &state->queues[priority];

    for (unsigned bucket = 0; bucket < QUEUE_BUCKETS; bucket++)
        histogram[bucket] = READ_ONCE(state->histograms[priority][bucket]);

    uint64_t bytes = READ_ONCE(queue->bytes);
    if (bytes)
        histogram[queue_bucket(bytes)] += sub_floor(now, READ_ONCE(queue->changed_at));
}

uint8_t port_pausing(const struct sw *sw, unsigned port)
{
    return READ_ONCE(sw->ports[port].pausing);
}

bool queue_holds_frame_from(const struct sw *sw, unsigned port, unsigned priority, unsigned ingress)
{
    struct fifo_cursor cursor = fifo_cursor(&sw->ports[port].queues[priority].fifo);

    for (struct rte_mbuf *frame; (frame = fifo_next(&cursor));)
        if (meta_of(frame)->ingress == ingress)
            return true;
    return false;
}

bool port_pausing_peer(const struct sw *sw, unsigned port, struct mac_address *mac)
{
    uint64_t bytes = READ_ONCE(sw->ports[port].pausing_mac) >> 16;

    memcpy(mac->bytes, &bytes, sizeof(mac->bytes));
    return bytes;
}
