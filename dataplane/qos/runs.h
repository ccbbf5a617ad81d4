/*
 * A burst sorted by egress queue. Admission and enqueuing then work on each run's totals, however
 * the frames of the queues are interleaved, and only this sorting visits every frame.
 */
#pragma once

#include <emmintrin.h>

#include "dataplane/frame.h"
#include "dataplane/qos/buffer_profile.h"

/* Frames for one egress queue that are charged to one priority group, linked in order. */
struct frame_run {
    struct rte_mbuf *head;
    struct rte_mbuf *tail; /* its `next` is not set */
    uint32_t members;      /* a bit for each of the burst's frames */
    uint32_t frames;
    uint32_t cells;
    uint32_t bytes;
};

/* The runs of one queue are in the order of their frames. */
struct frame_runs {
    struct rte_mbuf *const *frames;
    unsigned count;
    struct frame_run each[BURST];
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

/* Takes the first of `members`, and those after it that are charged to the same group. */
static ALWAYS_INLINE void make_run(struct frame_run *run, struct rte_mbuf *const *frames,
                                   uint64_t members, const struct charge_rule *rule)
{
    struct rte_mbuf *frame = frames[__builtin_ctzll(members)], **link = &run->head;
    const struct frame_meta *first = meta_of(frame);
    const uint32_t pg_id = rule ? pg_id_make(first->reader, first->ingress, first->priority,
                                             rule->lossless >> first->priority & 1)
                                : pg_id_of(first);
    uint64_t left = members, cells = 0, bytes = 0;

    run->head = frame;
    do {
        struct rte_mbuf *next = frames[(unsigned)__builtin_ctzll(left)];
        struct frame_meta *meta = meta_of(next);
        uint64_t length = next->pkt_len;
        uint64_t own_cells = rule ? cells_by_inverse(rule->cell_inverse, length) : meta->cells;

        if (rule) {
            memcpy(&meta->reader, &pg_id, sizeof(pg_id));
            meta->cells = (uint16_t)own_cells;
        } else if (UNLIKELY(pg_id_of(meta) != pg_id)) {
            break;
        }
        DEBUG_ASSERT(length >= ETH_MIN_FRAME_BYTES);
        *link = frame = next;
        link = &meta->next;
        cells += own_cells;
        bytes += length;
    } while (left &= left - 1);
    run->tail = frame;
    run->members = (uint32_t)(members ^ left);
    run->frames = (uint32_t)__builtin_popcount(run->members);
    run->cells = (uint32_t)cells;
    run->bytes = (uint32_t)bytes;
}

/* `rule` is null for frames that are charged already. Otherwise all must be from one port. */
static ALWAYS_INLINE void runs_sort(struct frame_runs *runs, struct rte_mbuf *const *frames,
                                    unsigned count, const struct charge_rule *rule)
{
    struct frame_run *run = runs->each;

    DEBUG_ASSERT(count <= BURST);
    runs->frames = frames;
    if (count == 1) {
        make_run(run++, frames, 1, rule);
    } else {
        union queue_ids ids = {0};

#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            ids.each[i] = queue_id_of(frames[i]);
        for (uint32_t left = (uint32_t)((UINT64_C(1) << count) - 1); left; left ^= run++->members)
            make_run(run, frames, left & find_id(&ids, ids.each[__builtin_ctz(left)]), rule);
    }
    runs->count = (unsigned)(run - runs->each);
}
