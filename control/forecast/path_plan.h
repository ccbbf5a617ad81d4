/*
 * The path plan, as one leaf holds it. Each leaf works it out for itself, and follows it once the
 * others have said that theirs is the same. Plans that differ would collide worse than none.
 */
#pragma once

#include "control/forecast/topology.h"
#include "lib/forecast/patterns.h"

struct plane_assignment {
    uint64_t key;   /* of a stream */
    uint32_t plane; /* its label, or 0 */
};

struct path_plan {
    uint64_t digest;                      /* of all that it was made from; 0 if it is empty */
    struct plane_assignment *assignments; /* by key */
    size_t count;
    uint64_t overload;
};

/* Starts zeroed, and belongs to the control thread. */
struct path_plans {
    struct path_plan proposed, agreed;
    uint32_t edition;           /* of `agreed` */
    uint32_t disagreeing;       /* leaves, as last heard */
    uint32_t disagreeing_since; /* the topology's count of surveys when the first of them was */
    tick_t proposed_at;
};

/* Proposes a path_plan for these streams, and has the topology ask around. False if memory ran out.
 */
bool path_plans_update(struct path_plans *path_plans, struct leaf_topology *topology,
                       const struct sw *sw, const struct forecast_streams *streams, tick_t now);

/* The plane of a stream, or 0. */
uint32_t path_plan_find_plane(const struct path_plan *path_plan, uint64_t key);
void path_plans_release(struct path_plans *path_plans);
