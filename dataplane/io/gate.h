/*
 * Lets the control thread keep one polling thread out of a driver. The poller pays two plain
 * stores and a load; the control thread pays for the memory barrier on both sides.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "lib/util.h"

/* A zeroed gate is closed. The device that it guards owns it. */
struct gate {
    _Alignas(CACHE_LINE) atomic_bool open;
    atomic_bool occupied;
};

static inline void gate_leave(struct gate *gate)
{
    atomic_store_explicit(&gate->occupied, false, memory_order_release);
}

/* If this returns true, call gate_leave soon. */
static inline bool gate_enter(struct gate *gate)
{
    atomic_store_explicit(&gate->occupied, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* gate_close_all makes this a real fence */
    if (LIKELY(atomic_load_explicit(&gate->open, memory_order_acquire)))
        return true;
    gate_leave(gate);
    return false;
}

static inline void gate_open(struct gate *gate)
{
    atomic_store_explicit(&gate->open, true, memory_order_release);
}

/* Returns once no poller is inside any of them. */
void gate_close_all(struct gate *gates, size_t count);
