/*
 * A bounded ring of letters from one thread to one other. Letters are copies, so that control
 * never touches frame memory, whose pool has a lock that a worker must not find taken.
 */
#pragma once

#include <stdbool.h>

#include "lib/util.h"

#define MSG_MAX_BYTES 9240 /* a tagged frame at the highest MTU */

struct msg {
    uint16_t length;
    uint16_t port;
    uint16_t vlan; /* if it is from or for that VLAN's router; else 0 */
    uint16_t kind; /* the mailbox's users know */
    uint8_t bytes[];
};

/* Of a ring whose room is a power of two. A letter near the end runs on past it, unwrapped. */
struct msg_cursors {
    _Alignas(CACHE_LINE) uint32_t written;
    _Alignas(CACHE_LINE) uint32_t read;
};

static inline uint32_t msg_span(uint32_t length)
{
    return (uint32_t)(sizeof(struct msg) * (1 + div_round_up(length, sizeof(struct msg))));
}

/* For the writer: a letter with this heading at `at`, to be filled. Null if there is no room. */
static inline struct msg *msg_cursors_reserve(const struct msg_cursors *cursors, uint8_t *room,
                                              uint32_t room_bytes, uint32_t at,
                                              const struct msg *heading)
{
    uint32_t used = at - __atomic_load_n(&cursors->read, __ATOMIC_ACQUIRE);
    struct msg *msg = (struct msg *)&room[at & (room_bytes - 1)];

    if (used + msg_span(heading->length) > room_bytes)
        return NULL;
    *msg = *heading;
    return msg;
}

static inline void msg_cursors_commit(struct msg_cursors *cursors, uint32_t end)
{
    __atomic_store_n(&cursors->written, end, __ATOMIC_RELEASE);
}

/* For the reader: the oldest letter, or null. It stays valid until it is discarded. */
static inline const struct msg *msg_cursors_peek(const struct msg_cursors *cursors,
                                                 const uint8_t *room, uint32_t room_bytes)
{
    if (LIKELY(cursors->read == __atomic_load_n(&cursors->written, __ATOMIC_ACQUIRE)))
        return NULL;
    return (const struct msg *)&room[cursors->read & (room_bytes - 1)];
}

static inline void msg_cursors_consume(struct msg_cursors *cursors, const struct msg *msg)
{
    __atomic_store_n(&cursors->read, cursors->read + msg_span(msg->length), __ATOMIC_RELEASE);
}

#define MSG_RING_BYTES (256 * 1024)

/* Such a ring with a room of its own. A zeroed one is empty. */
struct msg_ring {
    struct msg_cursors cursors;
    _Alignas(CACHE_LINE) uint8_t room[MSG_RING_BYTES + sizeof(struct msg) + MSG_MAX_BYTES];
};

static inline struct msg *msg_ring_reserve(struct msg_ring *box, const struct msg *heading)
{
    return heading->length > MSG_MAX_BYTES
               ? NULL
               : msg_cursors_reserve(&box->cursors, box->room, MSG_RING_BYTES, box->cursors.written,
                                     heading);
}

static inline void msg_ring_commit(struct msg_ring *box, const struct msg *msg)
{
    msg_cursors_commit(&box->cursors, box->cursors.written + msg_span(msg->length));
}

static inline const struct msg *msg_ring_peek(const struct msg_ring *box)
{
    return msg_cursors_peek(&box->cursors, box->room, MSG_RING_BYTES);
}

static inline void msg_ring_consume(struct msg_ring *box, const struct msg *msg)
{
    msg_cursors_consume(&box->cursors, msg);
}

/* For the writer. */
static inline bool msg_ring_is_empty(const struct msg_ring *box)
{
    return __atomic_load_n(&box->cursors.read, __ATOMIC_RELAXED) == box->cursors.written;
}
