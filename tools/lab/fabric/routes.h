/* Shortest paths to every leaf: the switches' routes, and each path's best delay and speed. */
#pragma once

#include "lib/config/patch.h"
#include "tools/lab/fabric/fabric.h"

/* The best over all shortest paths. The two figures may come from different paths. */
struct path_quality {
    tick_t round_trip; /* twice the delay, and one full frame's time on each link */
    uint64_t speed_bps;
};

struct routes {
    const struct fabric *fabric;
    uint32_t frame_bytes;
    tick_t longest_round_trip; /* no less than that of any shortest path, with every link up */
    uint32_t *failures;        /* by link, which is up at 0. Call routes_update after a change */
    uint16_t *hops;            /* by leaf, then by switch */
    struct path_quality *qualities; /* by leaf, then by leaf, with every link up */
};

/* A full frame takes `frame_bytes` on the wire. Release it whether or not this fails. */
int routes_init(struct routes *routes, const struct fabric *fabric, uint32_t frame_bytes,
                struct error *error);
void routes_release(struct routes *routes);

void routes_update(struct routes *routes);

/*
 * Adds a layer with a switch's routes, and returns how many they are. Neighbouring leaves share one
 * prefix wherever their next hops agree.
 */
unsigned routes_add_to_patch(const struct routes *routes, uint32_t node,
                             struct config_patch *patch);

/* Between two hosts, by node. */
struct path_quality routes_quality(const struct routes *routes, uint32_t source,
                                   uint32_t destination);
