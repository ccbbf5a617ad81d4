#include "dataplane/qos/queue.h"

#include "dataplane/inspect/faults.h"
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
    buffer_release(worker, pg_id_of(meta), charge_of(meta->cells, 1));
    worker_drop(worker, meta->egress, frame, reason);
}

/* One queue, while a run of frames is added to it. */
struct enqueue_run {
    unsigned port;
    unsigned priority;
    struct rte_mbuf **link; /* where the next frame hangs */
    struct rte_mbuf *tail;
    uint64_t bytes;
    uint32_t held[RESOURCES];
    bool has_share;
    struct share share;
};

/* Why a lossy frame may not join the queue, or DROP_REASONS. */
static ALWAYS_INLINE enum drop_reason refuse_lossy(struct worker *worker, struct enqueue_run *run,
                                                   struct rte_mbuf *frame)
{
    const struct tables *tables = worker->tables;
    const struct pg_profile *profile = &tables->profile->ports[run->port].groups[run->priority];
    const struct priority_config *config =
        &tables->config->ports[run->port].priorities[run->priority];
    charge_t charge = charge_of(meta_of(frame)->cells, 1);

    if (!run->has_share) {
        run->has_share = true;
        run->share = buffer_share(worker, (struct claimant){.port = run->port,
                                                            .group = run->priority,
                                                            .egress = true,
                                                            .alpha = profile->queue_alpha,
                                                            .used_cells = run->held[CELLS]});
    }
    for (int r = 0; r < RESOURCES; r++)
        if (run->held[r] + charge_part(charge, r) >
            profile->reserved + share_limit(run->share, buffer_free(worker, r)))
            return DROP_QUEUE_LIMIT;
    if (config->wred.enabled && !(config->ecn.enabled && ecn_capable(frame)) &&
        ramp_hits(&config->wred, run->bytes, &worker->random))
        return DROP_WRED;
    return DROP_REASONS;
}

/* As a queue stops being empty. */
static ALWAYS_INLINE void count_gap(struct worker *worker, unsigned index, unsigned priority)
{
    const struct port_profile *profile = &worker->tables->profile->ports[index];
    struct port *port = &worker->sw->ports[index];
    tick_t linger = pace_ticks(max_u64(profile->pace, profile->wire_pace), QUEUE_LINGER_BYTES);

    STAT_ADD(port->histograms[priority][0],
             min_u64(worker->now - port->queues[priority].changed_at, linger));
}

static ALWAYS_INLINE struct enqueue_run open_run(struct worker *worker,
                                                 const struct frame_meta *first)
{
    struct queue *queue = &worker->sw->ports[first->egress].queues[first->priority];

    return (struct enqueue_run){
        .port = first->egress,
        .priority = first->priority,
        .link = queue->head ? &meta_of(queue->tail)->next : &queue->head,
        .bytes = queue->bytes,
        .held = {[CELLS] = queue->cells, [DESCRIPTORS] = queue->frames},
    };
}

static ALWAYS_INLINE void close_run(struct worker *worker, const struct enqueue_run *run)
{
    struct port *port = &worker->sw->ports[run->port];
    struct queue *queue = &port->queues[run->priority];

    *run->link = NULL;
    if (!queue->bytes)
        count_gap(worker, run->port, run->priority);
    queue_integrate(port, run->priority, worker->now);
    queue->tail = run->tail;
    queue->cells = run->held[CELLS];
    STAT_ADD(port->offered_bytes,
             run->bytes - queue->bytes +
                 (uint64_t)(run->held[DESCRIPTORS] - queue->frames) * ETH_OVERHEAD_BYTES);
    WRITE_ONCE(queue->frames, run->held[DESCRIPTORS]);
    WRITE_ONCE(queue->bytes, run->bytes);
    STAT_MAX(port->counters.queues[run->priority].peak_bytes, run->bytes);
    if (!(port->backlog >> run->priority & 1)) {
        port->backlog |= (uint8_t)(1U << run->priority);
        worker_wake(worker, run->port);
    }
}

/* Adds the first frame and those after it for the same queue, and says how many that was. */
static ALWAYS_INLINE unsigned add_run(struct worker *worker, struct rte_mbuf *const *frames,
                                      unsigned count)
{
    struct enqueue_run run = open_run(worker, meta_of(frames[0]));
    const struct port_status *status = &worker->tables->ports[run.port];
    unsigned taken;

    if (UNLIKELY(port_discards(status) >> run.priority & 1)) {
        queue_drop(worker, frames[0], port_discard_reason(status));
        return 1;
    }
    for (taken = 0; taken < count; taken++) {
        struct rte_mbuf *frame = frames[taken];
        struct frame_meta *meta = meta_of(frame);

        if (meta->egress != run.port || meta->priority != run.priority)
            break;

        enum drop_reason reason = meta->lossless ? DROP_REASONS : refuse_lossy(worker, &run, frame);
        if (UNLIKELY(reason != DROP_REASONS)) {
            queue_drop(worker, frame, reason);
            continue;
        }
        *run.link = run.tail = frame;
        run.link = &meta->next;
        run.bytes += frame->pkt_len;
        run.held[CELLS] += meta->cells;
        run.held[DESCRIPTORS]++;
    }
    if (LIKELY(run.tail))
        close_run(worker, &run);
    return taken;
}

void queue_add(struct worker *worker, struct rte_mbuf *const *frames, unsigned count)
{
    for (unsigned done = 0; done < count;) {
        if (UNLIKELY(worker->instrumented))
            faults_pass(worker, frames[done++]);
        else
            done += add_run(worker, frames + done, count - done);
    }
}

void queue_add_one(struct worker *worker, struct rte_mbuf *frame)
{
    add_run(worker, &frame, 1);
}

void queue_add_alike(struct worker *worker, struct rte_mbuf *const *frames, unsigned count,
                     uint32_t cells, uint64_t bytes)
{
    struct enqueue_run run = open_run(worker, meta_of(frames[0]));

    if (UNLIKELY(worker->instrumented ||
                 port_discards(&worker->tables->ports[run.port]) >> run.priority & 1)) {
        queue_add(worker, frames, count);
        return;
    }
#pragma GCC unroll 4
    for (unsigned i = 0; i < count; i++) {
        *run.link = run.tail = frames[i];
        run.link = &meta_of(run.tail)->next;
    }
    run.bytes += bytes;
    run.held[CELLS] += cells;
    run.held[DESCRIPTORS] += count;
    close_run(worker, &run);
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
