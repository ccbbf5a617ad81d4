/*
 * Keeps neighbours known. The kernel looks for one, and confirms it, only when it has a packet for
 * it, and it sees no transit traffic: so it is told.
 */
#pragma once

#include "control/kernel/taps.h"

/* Has the kernel look for a path's gateway. */
void neighbors_resolve(struct taps *taps, const struct path *path);

/* The same for each gateway of a route that is not known, and whose link is up. */
void neighbors_resolve_gateways(struct taps *taps);

/* Confirms the stale, looks again for the lost, and forgets those whose grace has run out. */
void neighbors_refresh(struct taps *taps, tick_t now);
