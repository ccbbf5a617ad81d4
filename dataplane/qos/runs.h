/*
 * A burst sorted by egress queue. Admission and enqueuing then work on each run's totals, however
 * the frames of the queues are interleaved, and only this sorting visits every frame.
 */
#pragma once

#include <emmintrin.h>

#include "dataplane/frame.h"
#include "dataplane/qos/buffer_profile.h"

/* Frames for one egress queue that are charged to one priority group, in order. */
struct frame_run {
    struct rte_mbuf *const *frames;
    uint32_t count; /* never 0 */
    uint32_t cells;
    uint32_t bytes;
};

/* The runs of one queue are in the order of their frames. */
struct frame_runs {
    unsigned count;
    struct frame_run each[BURST];
    struct rte_mbuf *sorted[BURST]; /* unused if all frames are of one run */
};

/* With this, sorting also writes in each frame's metadata how it is to be charged. */
struct charge_rule {
    uint64_t cell_inverse;
    uint8_t lossless; /* the ingress port's priorities */
};

/* A frame's egress port and priority, as one number. */
static ALWAYS_INLINE uint16_t queue_id_of(struct rte_mbuf *frame)
{
    uint16_t id;

    memcpy(&id, &meta_of(frame)->priority, sizeof(id));
    return id;
}

union queue_ids {
    uint16_t each[BURST];
    __m128i vectors[BURST / 8];
};

/* A bit for each entry that equals `id`. */
static ALWAYS_INLINE uint32_t find_id(const union queue_ids *ids, uint16_t id)
{
    const __m128i wanted = _mm_set1_epi16((short)id);
    uint32_t found = 0;

    for (unsigned v = 0; v < ARRAY_SIZE(ids->vectors); v += 2)
        found |= (uint32_t)_mm_movemask_epi8(
                     _mm_packs_epi16(_mm_cmpeq_epi16(ids->vectors[v], wanted),
                                     _mm_cmpeq_epi16(ids->vectors[v + 1], wanted)))
                 << 8 * v;
    return found;
}

/* As pg_id_of gives for a frame with these fields. */
static ALWAYS_INLINE uint32_t pg_id_make(unsigned reader, unsigned ingress, unsigned group,
                                         unsigned lossless)
{
    return reader | ingress << 8 | group << 16 | lossless << 24;
}

/* The sums of a run that is being made, apart from it so that they stay in registers. */
struct run_sums {
    uint32_t pg_id;
    uint64_t cells;
    uint64_t bytes;
};

/* For a run that starts with `first`, which is still to be added. */
static ALWAYS_INLINE struct run_sums run_begin(struct rte_mbuf *first,
                                               const struct charge_rule *rule)
{
    const struct frame_meta *meta = meta_of(first);

    return (struct run_sums){.pg_id = rule ? pg_id_make(meta->reader, meta->ingress, meta->priority,
                                                        rule->lossless >> meta->priority & 1)
                                           : pg_id_of(meta)};
}

/* False, with nothing done, if the frame is charged to another group. */
static ALWAYS_INLINE bool run_add(struct run_sums *sums, struct rte_mbuf *frame,
                                  const struct charge_rule *rule)
{
    struct frame_meta *meta = meta_of(frame);
    const uint64_t length = frame->pkt_len;
    const uint64_t cells = rule ? cells_by_inverse(rule->cell_inverse, length) : meta->cells;

    if (rule) {
        memcpy(&meta->reader, &sums->pg_id, sizeof(sums->pg_id));
        meta->cells = (uint16_t)cells;
    } else if (UNLIKELY(pg_id_of(meta) != sums->pg_id)) {
        return false;
    }
    DEBUG_ASSERT(length >= ETH_MIN_FRAME_BYTES);
    sums->cells += cells;
    sums->bytes += length;
    return true;
}

static ALWAYS_INLINE struct frame_run run_of(struct rte_mbuf *const *frames, size_t count,
                                             struct run_sums sums)
{
    return (struct frame_run){frames, (uint32_t)count, (uint32_t)sums.cells, (uint32_t)sums.bytes};
}

/* Sorts a burst whose first `done` frames have been added to `sums`. */
static ALWAYS_INLINE void runs_sort_rest(struct frame_runs *runs, struct rte_mbuf *const *frames,
                                         size_t count, size_t done, struct run_sums sums,
                                         const struct charge_rule *rule)
{
    struct rte_mbuf **start = runs->sorted, **end = start + done;
    uint64_t left = (UINT64_C(1) << count) - (UINT64_C(1) << done);
    struct frame_run *run = runs->each;
    union queue_ids ids = {0};

    for (size_t i = 0; i < done; i++)
        start[i] = frames[i];
#pragma GCC unroll 4
    for (size_t i = done; i < count; i++)
        ids.each[i] = queue_id_of(frames[i]);
    for (uint16_t id = queue_id_of(frames[0]);; start = end) {
        uint64_t members = left & find_id(&ids, id);

        left ^= members;
        for (; members; members &= members - 1) {
            struct rte_mbuf *frame = frames[(unsigned)__builtin_ctzll(members)];

            if (!run_add(&sums, frame, rule))
                break;
            *end++ = frame;
        }
        *run++ = run_of(start, (size_t)(end - start), sums);
        if (!(left |= members))
            break;
        id = ids.each[__builtin_ctzll(left)];
        sums = run_begin(frames[__builtin_ctzll(left)], rule);
    }
    runs->count = (unsigned)(run - runs->each);
}

/* `rule` is null for frames that are charged already. Otherwise all must be from one port. */
static ALWAYS_INLINE void runs_sort(struct frame_runs *runs, struct rte_mbuf *const *frames,
                                    size_t count, const struct charge_rule *rule)
{
    DEBUG_ASSERT(count <= BURST);
    runs->count = count != 0;
    if (!count)
        return;

    /* Most bursts are all for one queue, and need no search. */
    struct run_sums sums = run_begin(frames[0], rule);
    const uint16_t id = queue_id_of(frames[0]);
    size_t done = 0;
#pragma GCC unroll 4
    for (; done < count; done++)
        if (queue_id_of(frames[done]) != id || !run_add(&sums, frames[done], rule))
            break;
    if (done == count)
        runs->each[0] = run_of(frames, count, sums);
    else
        runs_sort_rest(runs, frames, count, done, sums, rule);
}
