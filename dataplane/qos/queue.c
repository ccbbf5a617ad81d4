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
    const struct frame_meta *meta = meta_of(run->head);
    const unsigned index = meta->egress, priority = meta->priority;
    struct port *port = &worker->sw->ports[index];
    struct queue *queue = &port->queues[priority];

    if (queue->head) {
        queue->is_one_run &= pg_id_of(meta_of(queue->tail)) == pg_id_of(meta);
        meta_of(queue->tail)->next = run->head;
    } else {
        queue->is_one_run = true;
        queue->head = run->head;
        count_gap(worker, index, priority);
        port->backlog |= (uint8_t)(1U << priority);
        worker_wake(worker, index);
        if (!port->sending) { /* the shaper's time runs from now, not from the next poll */
            port->free_at = max_u64(port->free_at, worker->now);
            port->sending = true;
        }
    }
    queue_integrate(port, priority, worker->now);
    queue->tail = run->tail;
    meta_of(run->tail)->next = NULL;
    queue->cells += run->cells;
    STAT_ADD(queue->frames, run->frames);
    STAT_ADD(queue->bytes, run->bytes);
    STAT_ADD(port->offered_bytes, run->bytes + run->frames * ETH_OVERHEAD_BYTES);
    STAT_MAX(port->counters.queues[priority].peak_bytes, queue->bytes);
    worker->wants_poll |= queue->frames >= BURST;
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
static NOINLINE void add_lossy(struct worker *worker, struct rte_mbuf *const *frames,
                               const struct frame_run *run)
{
    const unsigned port = meta_of(run->head)->egress, priority = meta_of(run->head)->priority;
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
    uint32_t kept = 0;

    if (!config->wred.enabled &&
        is_within_limit(worker, profile, share, held + charge_of(run->cells, run->frames))) {
        append(worker, run);
        return;
    }
    FOR_EACH_BIT (i, run->members) {
        struct rte_mbuf *frame = frames[i];
        charge_t charge = charge_of(meta_of(frame)->cells, 1);

        if (!is_within_limit(worker, profile, share, held + charge)) {
            queue_drop(worker, frame, DROP_QUEUE_LIMIT);
        } else if (config->wred.enabled && !(config->ecn.enabled && ecn_capable(frame)) &&
                   ramp_hits(&config->wred, bytes, &worker->random)) {
            queue_drop(worker, frame, DROP_WRED);
        } else {
            held += charge;
            bytes += frame->pkt_len;
            kept |= 1U << i;
        }
    }
    if (kept) {
        struct frame_run rest;

        make_run(&rest, frames, kept, NULL);
        append(worker, &rest);
    }
}

void queue_add_run(struct worker *worker, struct rte_mbuf *const *frames,
                   const struct frame_run *run)
{
    const struct frame_meta *meta = meta_of(run->head);
    const struct port_status *status = &worker->tables->ports[meta->egress];

    DEBUG_ASSERT(meta->egress < worker->port_count &&
                 worker->sw->owners[meta->egress] == worker->index);
    if (UNLIKELY(port_discards(status) >> meta->priority & 1)) {
        FOR_EACH_BIT (i, run->members)
            queue_drop(worker, frames[i], port_discard_reason(status));
    } else if (LIKELY(meta->lossless)) {
        append(worker, run);
    } else {
        add_lossy(worker, frames, run);
    }
}

void queue_add_frame(struct worker *worker, struct rte_mbuf *frame)
{
    struct frame_run run;

    make_run(&run, &frame, 1, NULL);
    queue_add_run(worker, &frame, &run);
}

bool queue_discard(struct worker *worker, unsigned port)
{
    const struct port_status *status = &worker->tables->ports[port];
    struct port *state = &worker->sw->ports[port];

    for (unsigned done = 0; state->backlog & port_discards(status); done++) {
        unsigned priority = (unsigned)__builtin_ctz(state->backlog & port_discards(status));
        struct rte_mbuf *frame = state->queues[priority].head;

        if (done == DISCARDS_PER_POLL)
            return false;
        queue_remove(state, priority, meta_of(frame)->next, charge_of(meta_of(frame)->cells, 1),
                     frame->pkt_len, worker->now);
        queue_drop(worker, frame, port_discard_reason(status));
        worker->progress++;
    }
    return true;
}
