/*
 * Chooses the next point to try: by simulated annealing, on a grid, or at random. A study owns the
 * state, on one thread.
 */
#pragma once

#include "lib/tune/gp.h"
#include "lib/tune/options.h"
#include "lib/tune/suggest.h"

struct tune_search {
    const struct search_space *space;
    const struct tune_options *options;
    struct random random;
    unsigned proposed;

    unsigned levels[MAIN_PARAMS]; /* of the grid */
    unsigned next_node;

    struct suggest_model model;
    struct suggested_point suggestions[MAX_SUGGESTIONS];
    unsigned suggestion_count;
    struct search_point current; /* annealing's accepted point */
    struct search_point latest;
};

/* The study's results so far, as annealing needs them for a step. */
struct search_view {
    const struct gp_model *gp;
    const struct search_point *best; /* null before the first trial */
    double best_score;
    bool best_pauses;
    double spread;   /* the best score less the median */
    double progress; /* from 0 to 1 */
};

/* `space` and `options` must outlive it. A grid is the finest that has at most `points`. */
void search_init(struct tune_search *search, const struct search_space *space,
                 const struct tune_options *options, unsigned points);

/* Only annealing looks at `view`. */
void search_propose(struct tune_search *search, const struct search_view *view,
                    struct search_point *point);
