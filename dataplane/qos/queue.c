#include "dataplane/qos/queue.h"

#include "dataplane/qos/buffer.h"
#include "dataplane/qos/ecn.h"

/* A dead port may hold the whole buffer, and freeing that at once would stall the other ports. */
#define DISCARDS_PER_POLL 256

void queue_drop(struct worker *worker, struct rte_mbuf *frame, enum drop_reason reason)
{
    const struct frame_meta *meta = meta_of(frame);
    struct egress_counters *counters = &worker->sw->ports[meta->egress].counters;

    STAT_ADD(counters->queues[meta->priority].dropped, 1);
    STAT_ADD(counters->drops[reason], 1);
    buffer_release_frame(worker, frame);
    worker_drop(worker, meta->egress, frame, reason);
}

/* Adds a queue's empty time to its histogram, up to QUEUE_LINGER_BYTES' worth after a backlog. */
static ALWAYS_INLINE void count_gap(struct worker *worker, unsigned index, unsigned priority)
{
    const struct port_profile *profile = &worker->tables->profile->ports[index];
    struct port *port = &worker->sw->ports[index];
    tick_t linger = pace_ticks(max_u64(profile->pace, profile->wire_pace), QUEUE_LINGER_BYTES);

    STAT_ADD(port->histograms[priority][0],
             min_u64(worker->now - port->queues[priority].changed_at, linger));
}

static ALWAYS_INLINE void append(struct worker *worker, const struct frame_run *run)
{
    const struct frame_meta *meta = meta_of(run->frames[0]);
    const unsigned index = meta->egress, priority = meta->priority;
    struct port *port = &worker->sw->ports[index];
    struct queue *queue = &port->queues[priority];

    if (queue->frames) {
        queue->is_one_run &= queue->pg_id == pg_id_of(meta);
    } else {
        queue->is_one_run = true;
        queue->pg_id = pg_id_of(meta);
        count_gap(worker, index, priority);
        port->backlog |= (uint8_t)(1U << priority);
        worker_wake(worker, index);
        if (!port->sending) { /* the shaper's time runs from now, not from the next poll */
            port->free_at = max_u64(port->free_at, worker->now);
            port->sending = true;
        }
    }
    queue_integrate(port, priority, worker->now);
    queue->cells += run->cells;
    STAT_ADD(queue->frames, run->count);
    STAT_ADD(queue->bytes, run->bytes);
    STAT_ADD(port->offered_bytes, run->bytes + run->count * ETH_OVERHEAD_BYTES);
    STAT_MAX(port->counters.queues[priority].peak_bytes, queue->bytes);
    worker->wants_poll |= queue->frames >= BURST;
    fifo_append(&queue->fifo, run->frames, run->count);
}

/* Whether a lossy queue may hold that much. */
static ALWAYS_INLINE bool is_within_limit(const struct worker *worker,
                                          const struct pg_profile *profile, struct share share,
                                          charge_t held)
{
    for (int r = 0; r < RESOURCES; r++)
        if (charge_part(held, r) > profile->reserved + share_limit(share, buffer_free(worker, r)))
            return false;
    return true;
}

/* Applies the queue's limit and WRED to a lossy run. */
static NOINLINE void add_lossy(struct worker *worker, const struct frame_run *run)
{
    const unsigned port = meta_of(run->frames[0])->egress,
                   priority = meta_of(run->frames[0])->priority;
    const struct pg_profile *profile = &worker->tables->profile->ports[port].groups[priority];
    const struct priority_config *config =
        &worker->tables->config->ports[port].priorities[priority];
    const struct queue *queue = &worker->sw->ports[port].queues[priority];
    const struct share share =
        buffer_share(worker, &(struct claimant){.port = port,
                                                .group = priority,
                                                .egress = true,
                                                .alpha = profile->queue_alpha,
                                                .used_cells = queue->cells});
    charge_t held = charge_of(queue->cells, queue->frames);
    uint64_t bytes = queue->bytes;
    struct rte_mbuf *frames[BURST];
    struct frame_run kept = {.frames = frames};

    if (!config->wred.enabled &&
        is_within_limit(worker, profile, share, held + charge_of(run->cells, run->count))) {
        append(worker, run);
        return;
    }
    for (unsigned i = 0; i < run->count; i++) {
        struct rte_mbuf *frame = run->frames[i];
        charge_t charge = charge_of(meta_of(frame)->cells, 1);

        if (!is_within_limit(worker, profile, share, held + charge)) {
            queue_drop(worker, frame, DROP_QUEUE_LIMIT);
        } else if (config->wred.enabled && !(config->ecn.enabled && ecn_capable(frame)) &&
                   ramp_hits(&config->wred, bytes, &worker->random)) {
            queue_drop(worker, frame, DROP_WRED);
        } else {
            held += charge;
            bytes += frame->pkt_len;
            frames[kept.count++] = frame;
            kept.cells += meta_of(frame)->cells;
            kept.bytes += frame->pkt_len;
        }
    }
    if (kept.count)
        append(worker, &kept);
}

void queue_add_run(struct worker *worker, const struct frame_run *run)
{
    const struct frame_meta *meta = meta_of(run->frames[0]);
    const struct port_status *status = &worker->tables->ports[meta->egress];

    DEBUG_ASSERT(meta->egress < worker->port_count &&
                 worker->sw->owners[meta->egress] == worker->index);
    if (UNLIKELY(port_discards(status) >> meta->priority & 1)) {
        for (unsigned i = 0; i < run->count; i++)
            queue_drop(worker, run->frames[i], port_discard_reason(status));
    } else if (LIKELY(meta->lossless)) {
        append(worker, run);
    } else {
        add_lossy(worker, run);
    }
}

void queue_add_frame(struct worker *worker, struct rte_mbuf *frame)
{
    queue_add_run(worker, &(struct frame_run){&frame, 1, meta_of(frame)->cells, frame->pkt_len});
}

bool queue_discard(struct worker *worker, unsigned port)
{
    const struct port_status *status = &worker->tables->ports[port];
    struct port *state = &worker->sw->ports[port];

    for (unsigned done = 0; state->backlog & port_discards(status); done++) {
        unsigned priority = (unsigned)__builtin_ctz(state->backlog & port_discards(status));
        struct rte_mbuf *frame = *fifo_front(&state->queues[priority].fifo, 1);

        if (done == DISCARDS_PER_POLL)
            return false;
        queue_remove(state, priority, charge_of(meta_of(frame)->cells, 1), frame->pkt_len,
                     worker->now);
        queue_drop(worker, frame, port_discard_reason(status));
        worker->progress++;
    }
    return true;
}
