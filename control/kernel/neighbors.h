/*
 * Triggers ARP and ND. The kernel resolves and confirms a neighbour only when it has a packet for
 * it, and it sees no transit traffic. The state is in the slow path's kernel cache. For the control
 * thread.
 */
#pragma once

#include "control/kernel/taps.h"

/* Has the kernel resolve a path's gateway. */
void neighbors_resolve(struct taps *taps, const struct path *path);

/*
 * Each of these goes on with a round, from a position that starts zeroed, until eal_now() reaches
 * `until`. It returns whether the round has ended, and then leaves the position zeroed.
 */

struct gateway_round {
    size_t next; /* of the FIB's unresolved gateways */
    unsigned asked;
};

/* Has the kernel resolve the unresolved gateways whose links are up. */
bool neighbors_resolve_gateways(struct taps *taps, struct gateway_round *round, tick_t until);

/*
 * Confirms stale neighbours, resolves lost ones again, and removes those whose grace period has
 * ended.
 */
bool neighbors_refresh(struct taps *taps, struct kernel_cursor *cursor, tick_t now, tick_t until);
