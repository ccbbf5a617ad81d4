/*
 * The path plan: an assignment of streams to planes. Each leaf computes it, and follows it once
 * every other leaf reports the same digest, since plans that differ would collide worse than no
 * plan. The planner owns the state. For the control thread.
 */
#pragma once

#include "control/forecast/topology.h"
#include "lib/forecast/patterns.h"

struct plane_assignment {
    uint64_t key;   /* of a stream */
    uint32_t plane; /* its label, or 0 */
};

struct path_plan {
    uint64_t digest;                      /* of the plan's inputs; 0 if it is empty */
    struct plane_assignment *assignments; /* by key */
    size_t count;
    uint64_t overload;
};

/* Starts zeroed, and belongs to the control thread. */
struct path_plans {
    struct path_plan proposed, agreed;
    uint32_t edition;           /* of `agreed` */
    uint32_t disagreeing;       /* leaves whose last reply had another digest */
    uint32_t disagreeing_since; /* the topology's `full_rounds` when the disagreement began */
    tick_t proposed_at;
};

/*
 * Proposes a plan for these streams, and adopts it if the other leaves agree. If they do not, it
 * brings the next topology query forward. False if memory ran out.
 */
bool path_plans_update(struct path_plans *path_plans, struct leaf_topology *topology,
                       const struct sw *sw, const struct forecast_streams *streams, tick_t now);

/* The plane of a stream, or 0. */
uint32_t path_plan_find_plane(const struct path_plan *path_plan, uint64_t key);
void path_plans_release(struct path_plans *path_plans);
