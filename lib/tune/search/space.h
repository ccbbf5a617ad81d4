/*
 * The settings that a search may try. A point has, for each group that is searched, six coordinates
 * from 0 to 1, each on a logarithmic scale. The caller owns the space, on one thread.
 */
#pragma once

#include "lib/random.h"
#include "lib/tune/options.h"
#include "lib/tune/sample.h"

enum param {
    PARAM_MIN,  /* at 1, marking is off */
    PARAM_SPAN, /* from the minimum to the maximum */
    PARAM_PROBABILITY,
    PARAM_ALPHA,
    MAIN_PARAMS, /* the next two keep the start's value at coordinate 0 */
    PARAM_XON_OFFSET = MAIN_PARAMS,
    PARAM_HEADROOM,
    PARAMS,
};

struct search_point {
    float at[TUNE_MAX_GROUPS][PARAMS];
};

struct space_group {
    unsigned index; /* in the sample, and so in a setting */
    double weight;  /* its part in the congestion; they add up to 1 */
    struct model_link link;
    struct watermarks start;
    double least_alpha;
    uint64_t least_headroom_bytes, most_headroom_bytes; /* both SETTING_AUTO, or neither */
};

struct search_space {
    bool compressed;
    bool alike;     /* every group takes the first one's watermarks, but for its headroom */
    unsigned count; /* the most congested comes first */
    struct space_group groups[TUNE_MAX_GROUPS];
};

/*
 * Builds the space from a sample taken under the start. A compressed space has only the groups that
 * congest, and its random points treat all groups alike. Several workloads get one setting, for
 * every group of a priority that congests.
 */
void space_init(struct search_space *space, const struct tune_sample *first_sample,
                const struct tune_options *options);

/* Builds the space of one link. */
void space_of_link(struct search_space *space, const struct model_link *link,
                   const struct watermarks *start);

float space_alpha_at(double alpha);

/* Marking is off if the queue cannot reach its start. SONiC can express every result exactly. */
struct watermarks space_watermarks(const struct space_group *group, const float at[PARAMS]);
void space_setting(const struct search_space *space, const struct search_point *point,
                   struct tune_setting *setting);

/* Most good settings are near one of these shapes. */
enum marking_shape {
    SHAPE_RAMP, /* from an empty queue */
    SHAPE_STEP, /* few marks up to a threshold, and then every frame */
    SHAPES,
};

/* For all groups alike. `lateness` goes from 0, which marks the shortest queue, to 1. */
struct search_point space_shape(const struct search_space *space, enum marking_shape shape,
                                double lateness, float alpha_at);

/* Gives every group the first one's coordinates. */
void space_tie(const struct search_space *space, struct search_point *point);

struct search_step {
    double radius;
    bool one_group;  /* only one group moves; else all move */
    bool all_params; /* else only the main parameters move */
};

void space_draw(const struct search_space *space, struct random *random,
                struct search_point *point);
void space_step(const struct search_space *space, struct random *random,
                const struct search_step *step_size, struct search_point *point);

/* After a rollback: excludes settings that pause as early, or have less headroom than the start. */
void space_exclude(struct search_space *space, const struct tune_setting *harmful);

double random_normal(struct random *random);
