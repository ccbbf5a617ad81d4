/*
 * The link failures of the test's fabric, and the next hops that follow from them: those on
 * shortest paths, over the links as they were one reconvergence ago. It reads no switch's tables.
 * A `host` is a node, and an `end` is a switch's port. Spans of time include both ends.
 */
#pragma once

#include "tests/rig/fabric.h"

#define MOST_NODES 64

void outages_open(void);

/* Cuts every link, and leaves the routes as they are. */
void outages_cut_all(void);

/* Whether any link has been cut yet. */
bool outages_have_begun(void);

/* Whether `end` is no next hop to `host` in the intact fabric. */
bool outages_is_detour(uint32_t end, uint32_t host);

/* Whether `end` was a next hop to `host` at some time in the span. */
bool outages_offered(uint32_t end, uint32_t host, tick_t from, tick_t until);

/* Whether `end` is a next hop to `host`, both before and after any change of routes at `now`. */
bool outages_keep(uint32_t end, uint32_t host, tick_t now);

/* Whether `end` was cut, or no next hop to `host`, at some time in the span. */
bool outages_withdrew(uint32_t end, uint32_t host, tick_t from, tick_t until);
