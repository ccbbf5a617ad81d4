/*
 * A bounded ring of variable-length messages, with one producer thread and one consumer thread.
 * Frames are copied into it, so that control never touches mbufs: their mempool has a spinlock, on
 * which a worker must not wait for control.
 */
#pragma once

#include <stdbool.h>

#include "lib/util.h"

#define MSG_MAX_BYTES 9240 /* a tagged frame at the highest MTU */

struct msg {
    uint16_t length;
    uint16_t port;
    uint16_t vlan; /* the VLAN interface that it is from or for, or 0 */
    uint16_t kind; /* punts: enum punt_class. cpu_tx: the priority. Captures: see capture.h */
    uint8_t bytes[];
};

/*
 * Byte cursors of a ring whose size is a power of two. A message near the end is not wrapped, so
 * the storage has space for one more message after the ring.
 */
struct msg_cursors {
    _Alignas(CACHE_LINE) uint32_t written;
    _Alignas(CACHE_LINE) uint32_t read;
};

static inline uint32_t msg_span(uint32_t length)
{
    return (uint32_t)(sizeof(struct msg) * (1 + div_round_up(length, sizeof(struct msg))));
}

/* For the producer: starts a message with this header at cursor `at`. Null if the ring is full. */
static inline struct msg *msg_cursors_reserve(const struct msg_cursors *cursors, uint8_t *storage,
                                              uint32_t ring_bytes, uint32_t at,
                                              const struct msg *header)
{
    uint32_t used = at - __atomic_load_n(&cursors->read, __ATOMIC_ACQUIRE);
    struct msg *msg = (struct msg *)&storage[at & (ring_bytes - 1)];

    if (used + msg_span(header->length) > ring_bytes)
        return NULL;
    *msg = *header;
    return msg;
}

static inline void msg_cursors_commit(struct msg_cursors *cursors, uint32_t end)
{
    __atomic_store_n(&cursors->written, end, __ATOMIC_RELEASE);
}

/* For the consumer: the oldest message, or null. It stays valid until it is consumed. */
static inline const struct msg *msg_cursors_peek(const struct msg_cursors *cursors,
                                                 const uint8_t *storage, uint32_t ring_bytes)
{
    if (LIKELY(cursors->read == __atomic_load_n(&cursors->written, __ATOMIC_ACQUIRE)))
        return NULL;
    return (const struct msg *)&storage[cursors->read & (ring_bytes - 1)];
}

static inline void msg_cursors_consume(struct msg_cursors *cursors, const struct msg *msg)
{
    __atomic_store_n(&cursors->read, cursors->read + msg_span(msg->length), __ATOMIC_RELEASE);
}

#define MSG_RING_BYTES (256 * 1024)

/* A ring with its storage. A zeroed ring is empty. */
struct msg_ring {
    struct msg_cursors cursors;
    _Alignas(CACHE_LINE) uint8_t storage[MSG_RING_BYTES + sizeof(struct msg) + MSG_MAX_BYTES];
};

static inline struct msg *msg_ring_reserve(struct msg_ring *ring, const struct msg *header)
{
    return header->length > MSG_MAX_BYTES
               ? NULL
               : msg_cursors_reserve(&ring->cursors, ring->storage, MSG_RING_BYTES,
                                     ring->cursors.written, header);
}

static inline void msg_ring_commit(struct msg_ring *ring, const struct msg *msg)
{
    msg_cursors_commit(&ring->cursors, ring->cursors.written + msg_span(msg->length));
}

static inline const struct msg *msg_ring_peek(const struct msg_ring *ring)
{
    return msg_cursors_peek(&ring->cursors, ring->storage, MSG_RING_BYTES);
}

static inline void msg_ring_consume(struct msg_ring *ring, const struct msg *msg)
{
    msg_cursors_consume(&ring->cursors, msg);
}

/* For the producer. */
static inline bool msg_ring_is_empty(const struct msg_ring *ring)
{
    return __atomic_load_n(&ring->cursors.read, __ATOMIC_RELAXED) == ring->cursors.written;
}
