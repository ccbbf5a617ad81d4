/*
 * Triggers ARP and ND. The kernel resolves and confirms a neighbour only when it has a packet for
 * it, and it sees no transit traffic. The state is in the slow path's kernel cache. For the control
 * thread.
 */
#pragma once

#include "control/kernel/taps.h"

/* Has the kernel resolve a path's gateway. */
void neighbors_resolve(struct taps *taps, const struct path *path);

/* Does the same for every unresolved gateway whose link is up. */
void neighbors_resolve_gateways(struct taps *taps);

/*
 * Confirms stale neighbours, resolves lost ones again, and removes those whose grace period has
 * ended.
 */
void neighbors_refresh(struct taps *taps, tick_t now);
