/*
 * Installs the configuration's addresses, neighbours and routes in the kernel, so that the kernel
 * can reply by them and FRR can see them, and removes those that are no longer configured. It
 * compares with the kernel cache, so it also restores what the kernel or a user has removed. The
 * slow path owns the state. For the control thread.
 */
#pragma once

#include "control/kernel/taps.h"

/* The progress of one pass. Zeroing it starts a new pass. */
struct static_routes {
    size_t next; /* counting interfaces, then neighbours, then routes */
    bool done;
    unsigned budget;
    bool has_warned; /* of this configuration */
};

static inline void static_routes_restart(struct static_routes *static_routes)
{
    static_routes->next = 0;
    static_routes->done = false;
}

/* Does a bounded part of the pass. */
void static_routes_continue(struct static_routes *static_routes, struct taps *taps);

/* Removes the routes that would outlive the taps. */
void static_routes_withdraw(struct taps *taps);
