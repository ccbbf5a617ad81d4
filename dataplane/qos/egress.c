#include "dataplane/qos/egress.h"

#include "dataplane/qos/buffer.h"
#include "dataplane/qos/ecn.h"
#include "dataplane/qos/pfc.h"
#include "dataplane/qos/queue.h"

#define QUANTUM_BYTES_PER_WEIGHT 256
#define BURSTS_PER_POLL 8 /* so that one port cannot keep its worker from reading */

/* The first frames of a queue. The device frees those that it takes, so their sums are kept here.
 */
struct tx_batch {
    struct rte_mbuf **frames;
    unsigned count;
    uint32_t bytes;
    uint32_t wire_bytes;
    unsigned release_count;
    struct pg_release {
        uint32_t pg_id;
        charge_t charge;
    } releases[BURST];
};

/*
 * DWRR, as surplus round robin: a queue may overdraw by one frame and repays that on its next
 * turn, so it can be chosen without reading its first frame's length.
 */
static unsigned next_turn(struct port *port, const struct port_config *config, uint8_t ready)
{
    while (!(ready >> port->turn & 1) || port->queues[port->turn].deficit_bytes <= 0) {
        port->turn = (port->turn + 1) % PRIORITIES;

        int32_t *deficit = &port->queues[port->turn].deficit_bytes;
        if (*deficit > 0)
            *deficit = 0;
        if (ready >> port->turn & 1)
            *deficit += (int32_t)config->priorities[port->turn].weight * QUANTUM_BYTES_PER_WEIGHT;
    }
    return port->turn;
}

/* Takes frames while they start within `allowed` bytes on the wire; always at least one. */
static ALWAYS_INLINE void gather(struct tx_batch *batch, const struct queue *queue,
                                 uint64_t allowed, bool is_one_run)
{
    struct rte_mbuf **next = batch->frames, **const end = next + min_u64(queue->frames, BURST);
    struct pg_release *release = batch->releases;
    uint64_t wire = 0;

    do {
        struct rte_mbuf **first = next;
        uint32_t pg_id = pg_id_of(meta_of(*next)), cells = 0;

        do {
            DEBUG_ASSERT((*next)->pkt_len >= ETH_MIN_FRAME_BYTES); /* as fifo_front was told */
            cells += meta_of(*next)->cells;
            wire += (uint64_t)(*next)->pkt_len + ETH_OVERHEAD_BYTES;
        } while (++next < end && wire <= allowed &&
                 (is_one_run || pg_id_of(meta_of(*next)) == pg_id));
        *release++ = (struct pg_release){pg_id, charge_of(cells, (uint32_t)(next - first))};
    } while (next < end && wire <= allowed);

    batch->release_count = (unsigned)(release - batch->releases);
    batch->count = (unsigned)(next - batch->frames);
    batch->bytes = (uint32_t)wire - batch->count * ETH_OVERHEAD_BYTES;
    batch->wire_bytes = (uint32_t)wire;
}

/* As gather, for a queue of one run, from its totals. False unless gather would take all of it. */
static ALWAYS_INLINE bool gather_all(struct tx_batch *batch, const struct queue *queue,
                                     uint64_t allowed)
{
    const size_t count = queue->frames;
    const uint64_t wire = queue->bytes + count * ETH_OVERHEAD_BYTES;

    if (count > BURST || queue->fifo.linked ||
        (wire > allowed && wire - wire_bytes(batch->frames[count - 1]->pkt_len) > allowed))
        return false;
    batch->releases[0] =
        (struct pg_release){queue->pg_id, charge_of(queue->cells, (uint32_t)count)};
    batch->release_count = 1;
    batch->count = (unsigned)count;
    batch->bytes = (uint32_t)queue->bytes;
    batch->wire_bytes = (uint32_t)wire;
    return true;
}

/* Leaves the last frame in its queue, where it is still charged. */
static void put_back(struct tx_batch *batch)
{
    struct rte_mbuf *frame = batch->frames[--batch->count];
    struct pg_release *release = &batch->releases[batch->release_count - 1];

    meta_of(frame)->ecn_checked = true;
    release->charge -= charge_of(meta_of(frame)->cells, 1);
    batch->release_count -= !release->charge;
    batch->bytes -= frame->pkt_len;
    batch->wire_bytes -= wire_bytes(frame->pkt_len);
}

/* The bytes that start within `time` at a pace, beyond the first frame. */
static ALWAYS_INLINE uint64_t bytes_within(tick_t time, pace_t pace)
{
    return !pace ? UINT64_MAX : time ? (time << PACE_SHIFT) / pace : 0;
}

/* Sends a burst from the queue whose turn it is. Returns its bit if the device refused any. */
static ALWAYS_INLINE uint8_t send_burst(struct worker *worker, unsigned index, uint8_t ready,
                                        bool is_bounded)
{
    const struct port_profile *profile = &worker->tables->profile->ports[index];
    struct port *port = &worker->sw->ports[index];
    uint64_t allowed = bytes_within(worker->now - port->free_at, profile->pace);
    bool contested = !(ready & profile->strict) && ready & (ready - 1);
    unsigned priority =
        31U - (unsigned)__builtin_clz(ready & profile->strict ? ready & profile->strict : ready);
    struct tx_batch batch;

    if (is_bounded) {
        port->wire_free_at = max_u64(port->wire_free_at, worker->now);
        allowed =
            min_u64(allowed, bytes_within(worker->now + profile->tx_backlog - port->wire_free_at,
                                          profile->wire_pace));
    }
    if (contested) {
        priority = next_turn(port, &worker->tables->config->ports[index], ready);
        allowed = min_u64(allowed, (uint64_t)port->queues[priority].deficit_bytes - 1);
    }

    struct queue *queue = &port->queues[priority];
    batch.frames =
        fifo_front(&queue->fifo, min_u64(BURST, allowed / wire_bytes(ETH_MIN_FRAME_BYTES) + 1));
    if (!queue->is_one_run)
        gather(&batch, queue, allowed, false);
    else if (!gather_all(&batch, queue, allowed))
        gather(&batch, queue, allowed, true);
    ecn_mark_burst(worker, index, priority, batch.frames, batch.count, batch.bytes);

    unsigned offered = batch.count;
    unsigned sent = worker_transmit(worker, index, batch.frames, offered);
    while (UNLIKELY(batch.count > sent))
        put_back(&batch);

    charge_t total = 0;
    for (unsigned i = 0; i < batch.release_count; i++) {
        buffer_release(worker, batch.releases[i].pg_id, batch.releases[i].charge);
        total += batch.releases[i].charge;
    }
    queue_remove(port, priority, total, batch.bytes, worker->now);
    if (contested)
        port->queues[priority].deficit_bytes -= (int32_t)batch.wire_bytes;
    port->free_at += pace_ticks(profile->pace, batch.wire_bytes);
    if (is_bounded)
        port->wire_free_at += pace_ticks(profile->wire_pace, batch.wire_bytes);
    port->ring_is_full = sent != offered && profile->ring_holds_peer;
    STAT_ADD(port->counters.queues[priority].frames, sent);
    STAT_ADD(port->counters.queues[priority].bytes, batch.bytes);
    worker->progress += sent;
    return (uint8_t)((sent != offered) << priority);
}

/*
 * Returns when the shaper and the wire allow the next frame. Time lost to a late poll is made up,
 * but not time spent idle or paused. A full wire can make nothing up: those bytes would only wait
 * in the device, where neither PFC nor ECN sees them.
 */
static ALWAYS_INLINE tick_t shape(struct worker *worker, unsigned index, bool is_bounded)
{
    const struct port_profile *profile = &worker->tables->profile->ports[index];
    struct port *port = &worker->sw->ports[index];
    tick_t credit = port->sending ? worker->tables->config->stall : 0;

    if (is_bounded && profile->at_wire_speed)
        credit = min_u64(credit, profile->tx_backlog);
    port->free_at = max_u64(port->free_at, sub_floor(worker->now, credit));
    port->sending = true;
    if (!is_bounded)
        return port->free_at;

    tick_t wire_ready_at = sub_floor(port->wire_free_at, profile->tx_backlog);
    tick_t ready_at = max_u64(port->free_at, wire_ready_at);
    if (profile->at_wire_speed || wire_ready_at > port->free_at)
        worker->awake_until = max_u64(worker->awake_until, ready_at);
    return ready_at;
}

/* Sends from the queues that are not `held`. Returns the sooner of `due` and when more may go. */
static ALWAYS_INLINE tick_t send_bursts(struct worker *worker, unsigned index, uint8_t held,
                                        tick_t due, bool is_bounded)
{
    struct port *port = &worker->sw->ports[index];
    const tick_t now = worker->now;

    for (unsigned bursts = 0; port->backlog & ~held; bursts++) {
        tick_t ready_at = shape(worker, index, is_bounded);

        if (ready_at > now || bursts == BURSTS_PER_POLL)
            return min_u64(due, max_u64(ready_at, now));

        uint8_t refused = send_burst(worker, index, port->backlog & (uint8_t)~held, is_bounded);
        if (UNLIKELY(refused)) {
            /* A NIC that obeys pauses has a queue for each priority, and the others may be free. */
            held |=
                worker->tables->config->ports[index].pfc_obey == PFC_OBEY_NIC ? refused : UINT8_MAX;
            due = min_u64(due, now + DEVICE_RETRY);
            if (port->ring_is_full)
                pfc_doubt_pause(port, port->pausing);
        }
    }
    port->sending = false;
    return due;
}

/* For a port that has a `tx_backlog`, or is behind with its reading. */
static NOINLINE tick_t send_with_limits(struct worker *worker, unsigned index, uint8_t held,
                                        tick_t due)
{
    const struct port_profile *profile = &worker->tables->profile->ports[index];
    struct port *port = &worker->sw->ports[index];
    bool obeys = worker->tables->config->ports[index].pfc_obey == PFC_OBEY_SOFTWARE;
    uint8_t may_be_paused = port->is_behind && obeys ? profile->lossless & ~held : 0;
    /* The time lost to a gap in polling is made up after this wait. */
    bool keeps_credit = port->sending && port->backlog & may_be_paused;

    due = send_bursts(worker, index, held | may_be_paused, due, profile->tx_backlog);
    port->sending |= keeps_credit;
    return due;
}

tick_t egress_serve(struct worker *worker, unsigned port)
{
    const struct tables *tables = worker->tables;
    struct port *state = &worker->sw->ports[port];
    uint8_t discards = port_discards(&tables->ports[port]);
    uint8_t held = tables->config->ports[port].blocked ? UINT8_MAX : discards;
    tick_t due = pfc_send_due(worker, port);

    if (UNLIKELY(state->backlog & discards) && !queue_discard(worker, port))
        due = worker->now;
    if (state->paused)
        held |= pfc_held(worker, port, &due);
    if (state->is_behind || tables->profile->ports[port].tx_backlog)
        return send_with_limits(worker, port, held, due);
    return send_bursts(worker, port, held, due, false);
}
