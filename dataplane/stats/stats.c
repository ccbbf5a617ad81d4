#include "dataplane/stats/stats.h"

#include "dataplane/paths/paths.h"
#include "dataplane/qos/handoff.h"
#include "lib/net/pfc.h"

/* One port, as far as the workers from `first` up to `end` have counted it. */
static struct port_stats add_port(const struct sw *sw, unsigned port, unsigned first, unsigned end)
{
    struct port_stats stats = {0};

    for (unsigned worker = first; worker < end; worker++) {
        const struct rxq *rxq = sw->workers[worker].rxqs[port];

        if (rxq)
            counters_add(&stats.in, &rxq->counters, sizeof(stats.in));
        if (sw->owners[port] == worker)
            counters_add(&stats.out, &sw->ports[port].counters, sizeof(stats.out));
    }
    stats.sent_frames = stats.out.pfc_frames;
    stats.sent_bytes = stats.out.pfc_frames * PFC_FRAME_BYTES;
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        stats.sent_frames += stats.out.queues[priority].frames;
        stats.sent_bytes += stats.out.queues[priority].bytes;
    }
    for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
        stats.drops[reason] = stats.in.drops[reason] + stats.out.drops[reason];
        stats.dropped += stats.drops[reason];
    }
    return stats;
}

struct port_stats port_stats_read(const struct sw *sw, unsigned port)
{
    return add_port(sw, port, 0, sw->worker_count);
}

void frame_stats_add_port(struct frame_stats *stats, const struct port_stats *port)
{
    stats->received += port->in.frames;
    stats->generated += port->in.copies + port->in.cpu_tx + port->out.pfc_frames;
    stats->sent += port->sent_frames;
    stats->consumed += port->in.consumed;
    stats->dropped += port->dropped;
}

static struct frame_stats add_frames(const struct sw *sw, struct frame_stats stats, unsigned first,
                                     unsigned end)
{
    for (unsigned port = 0; port < sw->port_count; port++) {
        struct port_stats part = add_port(sw, port, first, end);

        frame_stats_add_port(&stats, &part);
    }
    return stats;
}

struct frame_stats frame_stats_begin(const struct sw *sw)
{
    struct frame_stats stats = {0};
    int64_t carried = 0;

    for (unsigned worker = 0; worker < sw->worker_count; worker++) {
        carried += READ_ONCE(sw->workers[worker].carried);
        stats.queued += handoff_pending(&sw->workers[worker]);
        stats.queued += READ_ONCE(sw->workers[worker].paths->fences.frames);
        stats.queued += READ_ONCE(sw->workers[worker].faulted_frames);
        stats.generated += READ_ONCE(sw->workers[worker].counters.oam_sent);
        if (sw->workers[worker].neigh_queues)
            stats.queued += READ_ONCE(sw->workers[worker].neigh_queues->frames);
    }
    /*
     * Workers clear one after the other, so a frame may be counted coming and not going. If that
     * outweighs what was queued, such frames are taken off those received (the sum wraps back).
     */
    *(carried >= 0 ? &stats.carried : &stats.received) = (uint64_t)carried;
    for (unsigned port = 0; port < sw->port_count; port++)
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            stats.queued += READ_ONCE(sw->ports[port].queues[priority].frames);
    return stats;
}

struct frame_stats frame_stats_read(const struct sw *sw)
{
    return add_frames(sw, frame_stats_begin(sw), 0, sw->worker_count);
}

int64_t worker_unaccounted(const struct worker *worker)
{
    struct frame_stats own =
        add_frames(worker->sw, (struct frame_stats){0}, worker->index, worker->index + 1);

    return worker->carried + (int64_t)(own.received + own.generated + worker->counters.oam_sent) -
           (int64_t)(own.sent + own.consumed + own.dropped);
}

struct pg_stats pg_stats_read(const struct sw *sw, unsigned port, unsigned group)
{
    struct pg_stats stats = {0};

    for (unsigned worker = 0; worker < sw->worker_count; worker++) {
        const struct rxq *rxq = sw->workers[worker].rxqs[port];

        if (!rxq)
            continue;

        const struct priority_group *part = &rxq->groups[group];
        for (int r = 0; r < RESOURCES; r++) {
            stats.held[r].reserved += READ_ONCE(part->held[r].reserved);
            stats.held[r].shared += READ_ONCE(part->held[r].shared);
            stats.held[r].headroom += READ_ONCE(part->held[r].headroom);
        }
        STAT_MAX(stats.shared_peak_cells, READ_ONCE(part->shared_peak_cells));
        stats.headroom_peak_cells += READ_ONCE(part->headroom_peak_cells);
    }
    STAT_MAX(stats.shared_peak_cells, stats.held[CELLS].shared);
    return stats;
}

struct pool_stats pool_stats_read(const struct sw *sw)
{
    struct pool_stats stats = {0};

    for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++) {
        for (int r = 0; r < RESOURCES; r++) {
            stats.shared[r] += READ_ONCE(each->use.shared[r]);
            STAT_MAX(stats.shared_peak[r], READ_ONCE(each->shared_peak[r]));
            STAT_MAX(stats.shared_peak[r], stats.shared[r]);
        }
        stats.headroom_cells += READ_ONCE(each->use.headroom_cells);
        STAT_MAX(stats.headroom_peak_cells, READ_ONCE(each->headroom_peak_cells));
        STAT_MAX(stats.headroom_peak_cells, stats.headroom_cells);
    }
    return stats;
}

double queue_stats_area(const struct sw *sw, unsigned port, unsigned priority, tick_t now)
{
    const struct queue *queue = &sw->ports[port].queues[priority];
    double area;

    __atomic_load(&queue->byte_ticks, &area, __ATOMIC_RELAXED);
    return area +
           (double)READ_ONCE(queue->bytes) * (double)sub_floor(now, READ_ONCE(queue->changed_at));
}

double queue_stats_mean(const struct sw *sw, unsigned port, unsigned priority, tick_t now)
{
    tick_t elapsed = sub_floor(now, READ_ONCE(sw->workers[sw->owners[port]].cleared_at));

    return elapsed ? queue_stats_area(sw, port, priority, now) / (double)elapsed : 0;
}
