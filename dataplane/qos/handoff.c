#include "dataplane/qos/handoff.h"

#include <stdlib.h>

#include <rte_bitops.h>
#include <rte_common.h>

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
           ring_frames(sw) * sizeof(struct rte_mbuf *);
}

static struct rte_mbuf **slot(const struct handoff *handoff, uint32_t number)
{
    return &handoff->ring[number & (handoff->ring_frames - 1)];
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
        to->ring = (struct rte_mbuf **)(to->returned + sw->port_capacity);
        to->ring_frames = ring_frames(sw);
    }
    return true;
}

void handoff_release(struct worker *worker)
{
    for (unsigned other = 0; worker->handoffs && other < worker->sw->worker_count; other++) {
        struct handoff *to = &worker->handoffs[other];

        while (to->head != to->tail)
            worker_free(worker, *slot(to, to->head++));
        pages_unmap(to->collected, mapped_bytes(worker->sw));
    }
    pages_unmap(worker->handoffs, worker->sw->worker_count * sizeof(*worker->handoffs));
}

/* For the sender. It may give too few, but only if that is at least `wanted`. */
static unsigned free_slots(struct handoff *to, unsigned wanted)
{
    if (to->ring_frames - (to->staged_to - to->head_seen) < wanted)
        to->head_seen = __atomic_load_n(&to->head, __ATOMIC_ACQUIRE);
    return to->ring_frames - (to->staged_to - to->head_seen);
}

unsigned handoff_room(const struct worker *worker)
{
    uint64_t room = BURST;

    for (unsigned other = 0; other < worker->sw->worker_count; other++) {
        struct handoff *to = &worker->handoffs[other];
        const unsigned wanted = BURST * to->ports_owned;

        if (to->ring && free_slots(to, wanted) < wanted)
            room = min_u64(room, free_slots(to, 0) / to->ports_owned);
    }
    return (unsigned)room;
}

bool handoff_has_spare(const struct worker *worker, unsigned to)
{
    if (to == worker->index)
        return true;

    const unsigned wanted = BURST * worker->handoffs[to].ports_owned + 1;
    return free_slots(&worker->handoffs[to], wanted) >= wanted;
}

bool handoff_post(struct worker *worker, unsigned to, struct rte_mbuf *frame)
{
    struct handoff *handoff = &worker->handoffs[to];

    if (!handoff_has_spare(worker, to))
        return false;
    *slot(handoff, handoff->staged_to++) = frame;
    __atomic_store_n(&handoff->tail, handoff->staged_to, __ATOMIC_RELEASE);
    return true;
}

void handoff_stage(struct worker *worker, unsigned receiver, struct rte_mbuf *const *frames,
                   unsigned count)
{
    struct handoff *to = &worker->handoffs[receiver];
    uint32_t at = to->staged_to;

    DEBUG_ASSERT(free_slots(to, count) >= count); /* by handoff_room, or handoff_has_spare */
    STAT_ADD(to->sent, meta_of(frames[0])->group == CONTROL_GROUP ? 0 : count);
    STAT_ADD(worker->counters.handed_over, count);
    for (unsigned i = 0; i < count; i++)
        *slot(to, at++) = frames[i];
    to->staged_to = at;
}

void handoff_flush(struct worker *worker, unsigned receiver)
{
    struct handoff *to = &worker->handoffs[receiver];

    __atomic_store_n(&to->tail, to->staged_to, __ATOMIC_RELEASE);
}

unsigned handoff_receive(struct worker *worker, unsigned sender, struct rte_mbuf **frames)
{
    struct handoff *from = &worker->sw->workers[sender].handoffs[worker->index];
    const uint32_t head = from->head;

    if (from->tail_seen - head < BURST)
        from->tail_seen = __atomic_load_n(&from->tail, __ATOMIC_ACQUIRE);

    const unsigned count = (unsigned)min_u64(from->tail_seen - head, BURST);
    unsigned data = 0;
    if (!count)
        return 0;
    for (unsigned i = 0; i < count; i++)
        frame_claim(frames[i] = *slot(from, head + i));
    __atomic_store_n(&from->head, head + count, __ATOMIC_RELEASE);
    for (unsigned i = 0; i < count; i++)
        data += meta_of(frames[i])->group != CONTROL_GROUP;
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
