/*
 * The ring by which NCCL's threads tell the plug-in's thread what they do. Writers never wait: the
 * newest event overwrites the oldest. An event is named by its ticket, which is never 0.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define EVENT_SLOTS 32768

/* A rank's id, and a task's, has its communicator in the high bits and a number in these. */
#define NUMBER_MASK ((UINT64_C(1) << 24) - 1)

/* A proxy operation that sends; or, with no `task`, word that `rank` is in this process. */
struct event {
    _Alignas(64) _Atomic uint64_t ticket; /* written last */
    _Atomic uint64_t task, rank, peer;
    _Atomic uint64_t bytes;
    _Atomic uint64_t earlier_bytes; /* NCCL's count before it first sent */
    _Atomic uint64_t began_ns;      /* when it first sent, or 0 */
    _Atomic uint64_t ended_ns;      /* or 0 */
};

struct events {
    _Atomic uint64_t last_ticket;
    struct event slots[EVENT_SLOTS];
};

#define RELAXED_LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define RELAXED_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static inline uint64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t events_add(struct events *events, uint64_t task, uint64_t rank,
                                  uint64_t peer)
{
    const uint64_t ticket = ++events->last_ticket;
    struct event *event = &events->slots[ticket % EVENT_SLOTS];

    RELAXED_STORE(event->task, task);
    RELAXED_STORE(event->rank, rank);
    RELAXED_STORE(event->peer, peer);
    RELAXED_STORE(event->bytes, 0);
    RELAXED_STORE(event->began_ns, 0);
    RELAXED_STORE(event->ended_ns, 0);
    atomic_store_explicit(&event->ticket, ticket, memory_order_release);
    return ticket;
}

/* Null if it has been overwritten, or is still being written. */
static inline struct event *events_find(struct events *events, uint64_t ticket)
{
    struct event *event = &events->slots[ticket % EVENT_SLOTS];

    return ticket && atomic_load_explicit(&event->ticket, memory_order_acquire) == ticket ? event
                                                                                          : NULL;
}
