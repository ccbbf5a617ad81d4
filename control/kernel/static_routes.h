/*
 * Installs the configuration's addresses, neighbours and routes in the kernel, so that the kernel
 * can reply by them and FRR can see them, and removes those that are no longer configured. It
 * compares with the kernel cache, so it also restores what the kernel or a user has removed. The
 * slow path owns the state.
 */
#pragma once

#include "control/kernel/taps.h"

enum static_routes_stage {
    STATIC_INSTALLING,
    STATIC_PRUNING_NEIGHBORS,
    STATIC_PRUNING_ROUTES,
    STATIC_DONE,
};

/* The progress of one pass. Zeroing it starts a new pass. */
struct static_routes {
    enum static_routes_stage stage;
    size_t next; /* to install, counting interfaces, then neighbours, then routes */
    struct kernel_cursor pruned_to;
    bool has_warned; /* of this configuration */
};

static inline void static_routes_restart(struct static_routes *static_routes)
{
    *static_routes = (struct static_routes){.has_warned = static_routes->has_warned};
}

/*
 * Goes on with the pass until eal_now() reaches `until`. The kernel can take a third of a second
 * over one route, as it resizes its table. So any thread may call, while nothing else uses netlink
 * or changes the cache or the taps. `fib` was built from `config`.
 */
void static_routes_continue(struct static_routes *static_routes, struct taps *taps,
                            const struct config *config, const struct fib *fib, tick_t until);

/* Removes the routes that would outlive the taps. */
void static_routes_withdraw(struct taps *taps);
