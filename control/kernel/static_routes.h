/*
 * Puts the configuration's addresses, neighbours and routes into the kernel, so that it can answer
 * from them and FRR can see them, and takes out those that have left it. It compares with the
 * cache, so it also puts back what the kernel or the user has removed.
 */
#pragma once

#include "control/kernel/taps.h"

/* A zeroed one has a pass to make. */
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
