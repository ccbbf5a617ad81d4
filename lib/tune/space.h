/*
 * The settings that a search may try. A point has, for each group that is searched, six coordinates
 * from 0 to 1, each on a logarithmic scale. The caller owns the space, on one thread.
 */
#pragma once

#include "lib/random.h"
#include "lib/tune/sample.h"

enum param {
    PARAM_MIN,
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
    struct fluid_link link;
    struct watermarks start;
    double least_alpha;
    uint64_t least_headroom_bytes, most_headroom_bytes; /* both SETTING_AUTO, or neither */
};

struct search_space {
    bool compressed;
    unsigned count; /* the most congested comes first */
    struct space_group groups[TUNE_MAX_GROUPS];
};

/*
 * Builds the space from a sample taken under the start. A compressed space has only the groups that
 * congest, its random points treat all groups alike, and it allows no setting that pauses before it
 * marks.
 */
void space_init(struct search_space *space, const struct tune_sample *first_sample,
                const struct fluid_hosts *hosts, bool compressed);

/* Builds the space of one link. */
void space_of_link(struct search_space *space, const struct fluid_link *link,
                   const struct watermarks *start);

float space_alpha_at(double alpha);
struct watermarks space_watermarks(const struct space_group *group, const float at[PARAMS]);
void space_setting(const struct search_space *space, const struct search_point *point,
                   struct tune_setting *setting);
bool space_allows(const struct search_space *space, const struct search_point *point);

/* Gives every group the first one's coordinates. */
void space_tie(const struct search_space *space, struct search_point *point);

struct search_step {
    double radius;
    bool one_group;  /* only one group moves; else all move */
    bool all_params; /* else only the main parameters move */
};

/* Both give a point that space_allows, if they can find one. */
void space_draw(const struct search_space *space, struct random *random,
                struct search_point *point);
void space_step(const struct search_space *space, struct random *random,
                const struct search_step *step_size, struct search_point *point);

/* After a rollback: excludes settings that pause as early, or have less headroom than the start. */
void space_exclude(struct search_space *space, const struct tune_setting *harmful);

double random_normal(struct random *random);
