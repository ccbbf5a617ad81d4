#include "dataplane/qos/handoff.h"

#include <stdlib.h>

/* On x86 this compiles as DPDK's default model does, but ThreadSanitizer can follow its atomics. */
#ifndef RTE_USE_C11_MEM_MODEL
#define RTE_USE_C11_MEM_MODEL
#endif
#include <rte_ring.h>

#include "dataplane/pages.h"

#define MIN_RING_FRAMES 2048

/* A ring must have room for a burst that is flooded to every port that its receiver may own. */
static unsigned ring_frames(const struct sw *sw)
{
    return rte_align32pow2((uint32_t)max_u64(MIN_RING_FRAMES, 2UL * BURST * sw->port_capacity));
}

/* One mapping holds the collected charges, the returned charges, and then the ring. */
static size_t mapped_bytes(const struct sw *sw)
{
    return 2 * sizeof(struct released_charges) * sw->port_capacity +
           (size_t)rte_ring_get_memsize(ring_frames(sw));
}

bool handoff_init(struct worker *worker)
{
    const struct sw *sw = worker->sw;

    worker->handoffs = pages_map(sw->worker_count * sizeof(*worker->handoffs), false);
    if (!worker->handoffs)
        return false;
    for (unsigned other = 0; other < sw->worker_count; other++) {
        struct handoff *to = &worker->handoffs[other];

        if (other == worker->index)
            continue;
        to->collected = pages_map(mapped_bytes(sw), sw->options.resident);
        if (!to->collected)
            return false;
        to->returned = to->collected + sw->port_capacity;
        to->ring = (struct rte_ring *)(to->returned + sw->port_capacity);
        if (rte_ring_init(to->ring, "handoff", ring_frames(sw), RING_F_SP_ENQ | RING_F_SC_DEQ))
            return false;
    }
    return true;
}

void handoff_release(struct worker *worker)
{
    for (unsigned other = 0; worker->handoffs && other < worker->sw->worker_count; other++) {
        struct handoff *to = &worker->handoffs[other];
        void *frame;

        while (to->ring && !rte_ring_sc_dequeue(to->ring, &frame))
            worker_free(worker, frame);
        pages_unmap(to->collected, mapped_bytes(worker->sw));
    }
    pages_unmap(worker->handoffs, worker->sw->worker_count * sizeof(*worker->handoffs));
}

/* For the sender. rte_ring_free_count reads the other side's index with no atomic. */
static unsigned free_slots(const struct rte_ring *ring)
{
    return ring->capacity - (ring->prod.tail - READ_ONCE(ring->cons.tail));
}

unsigned handoff_room(const struct worker *worker)
{
    uint64_t room = BURST;

    for (unsigned other = 0; other < worker->sw->worker_count; other++) {
        const struct handoff *to = &worker->handoffs[other];

        if (to->ring && to->ports_owned)
            room = min_u64(room, free_slots(to->ring) / to->ports_owned);
    }
    return (unsigned)room;
}

bool handoff_has_spare(const struct worker *worker, unsigned to)
{
    return to == worker->index ||
           free_slots(worker->handoffs[to].ring) > BURST * worker->handoffs[to].ports_owned;
}

bool handoff_post(struct worker *worker, unsigned to, struct rte_mbuf *frame)
{
    return handoff_has_spare(worker, to) && !rte_ring_sp_enqueue(worker->handoffs[to].ring, frame);
}

void handoff_stage(struct worker *worker, unsigned receiver, struct rte_mbuf *const *frames,
                   uint32_t members)
{
    struct handoff *to = &worker->handoffs[receiver];
    unsigned staged = to->staged;

    STAT_ADD(to->sent, meta_of(frames[__builtin_ctz(members)])->group == CONTROL_GROUP
                           ? 0
                           : (unsigned)__builtin_popcount(members));
    FOR_EACH_BIT (i, members)
        to->stage[staged++] = frames[i];
    to->staged = staged;
}

void handoff_flush(struct worker *worker, unsigned receiver)
{
    struct handoff *to = &worker->handoffs[receiver];
    unsigned sent = rte_ring_sp_enqueue_bulk(to->ring, (void **)to->stage, to->staged, NULL);

    DEBUG_ASSERT(sent == to->staged); /* by handoff_room, or handoff_has_spare */
    STAT_ADD(worker->counters.handed_over, sent);
    to->staged = 0;
}

unsigned handoff_receive(struct worker *worker, unsigned sender, struct rte_mbuf **frames)
{
    struct handoff *from = &worker->sw->workers[sender].handoffs[worker->index];
    unsigned count =
        from->ring ? rte_ring_sc_dequeue_burst(from->ring, (void **)frames, BURST, NULL) : 0;
    unsigned data = 0;

    for (unsigned i = 0; i < count; i++)
        data += meta_of(frames[i])->group != CONTROL_GROUP;
    if (data)
        STAT_ADD(from->taken, data);
    return count;
}

uint64_t handoff_pending(const struct worker *worker)
{
    uint64_t pending = 0;

    for (unsigned other = 0; worker->handoffs && other < worker->sw->worker_count; other++) {
        const struct handoff *to = &worker->handoffs[other];

        if (to->ring)
            pending += sub_floor(READ_ONCE(to->sent), READ_ONCE(to->taken));
    }
    return pending;
}
