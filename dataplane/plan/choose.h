/* Chooses the path that a reservation is to ask for. For PLAN_WORKER. */
#pragma once

#include "dataplane/plan/reservation.h"

struct path_choice {
    const struct hop *hop; /* null if no path will do */
    unsigned port;
    /* The uses to which the two links may be filled: LINK_FULL, unless they are oversubscribed. */
    uint16_t near_ceiling, far_ceiling;
    unsigned free_count; /* of the paths that have room */
    bool evicts_near, evicts_far;
};

enum choice_rule {
    CHOOSE_FREE,     /* only a path that has room */
    CHOOSE_EVICTING, /* failing that, one where others can be evicted */
    CHOOSE_ANY,      /* failing that, the least overloaded */
};

/* The members that are up, are not drained, and that the QP's probes have found nothing wrong with.
 */
uint64_t usable_paths(const struct worker *worker, const struct reservation *reservation,
                      const struct route *route);

/* Far links count only if `surveyed`; the choice is then among the paths that answered. */
struct path_choice choose_path(struct worker *worker, const struct reservation *reservation,
                               const struct route *route, bool surveyed, enum choice_rule rule);
