#include "dataplane/stats/ports.h"

#include "dataplane/paths/paths.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/stats/stats.h"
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
    stats.sent_frames += stats.out.out_of_cable - stats.out.into_cable;
    stats.sent_bytes += stats.out.out_of_cable_bytes - stats.out.into_cable_bytes;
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

static void add_totals(struct frame_stats *stats, const struct frame_totals *totals)
{
    stats->received += READ_ONCE(totals->received);
    stats->generated += READ_ONCE(totals->generated);
    stats->sent += READ_ONCE(totals->sent);
    stats->consumed += READ_ONCE(totals->consumed);
    stats->dropped += READ_ONCE(totals->dropped);
}

static struct frame_stats add_frames(const struct sw *sw, struct frame_stats stats,
                                     unsigned port_count, unsigned first, unsigned end)
{
    for (unsigned port = 0; port < port_count; port++) {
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
    for (unsigned worker = 0; worker < sw->worker_count; worker++)
        add_totals(&stats, &sw->workers[worker].removed_ports);
    for (unsigned port = 0; port < sw->port_count; port++) {
        stats.queued += READ_ONCE(sw->ports[port].cable.frames);
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            stats.queued += READ_ONCE(sw->ports[port].queues[priority].frames);
    }
    return stats;
}

struct frame_stats frame_stats_read(const struct sw *sw)
{
    return add_frames(sw, frame_stats_begin(sw), sw->port_count, 0, sw->worker_count);
}

void worker_keep_totals(struct worker *worker, unsigned port)
{
    const struct port_stats part = add_port(worker->sw, port, worker->index, worker->index + 1);
    struct frame_totals *totals = &worker->removed_ports;
    struct frame_stats stats = {0};

    frame_stats_add_port(&stats, &part);
    STAT_ADD(totals->received, stats.received);
    STAT_ADD(totals->generated, stats.generated);
    STAT_ADD(totals->sent, stats.sent);
    STAT_ADD(totals->consumed, stats.consumed);
    STAT_ADD(totals->dropped, stats.dropped);
}

int64_t worker_unaccounted(const struct worker *worker)
{
    struct frame_stats own = add_frames(worker->sw, (struct frame_stats){0}, worker->port_count,
                                        worker->index, worker->index + 1);

    add_totals(&own, &worker->removed_ports);
    return worker->carried + (int64_t)(own.received + own.generated + worker->counters.oam_sent) -
           (int64_t)(own.sent + own.consumed + own.dropped);
}
