/*
 * Chooses the next point to try: by simulated annealing, on a grid, or at random. A study owns the
 * state, on one thread.
 */
#pragma once

#include "lib/tune/model/suggest.h"
#include "lib/tune/options.h"
#include "lib/tune/search/gp.h"

#define MAX_OPENINGS 8

struct tune_search {
    const struct search_space *space;
    const struct tune_options *options;
    struct random random;
    unsigned proposed;

    unsigned levels[MAIN_PARAMS]; /* of the grid */
    unsigned next_node;

    struct search_point openings[MAX_OPENINGS]; /* tried before annealing starts */
    unsigned opening_count;
    struct search_point current; /* annealing's accepted point */
    struct search_point latest;
    unsigned unpromising; /* proposals in a row from which little gain was expected */
};

/* The study's results so far, as annealing needs them for a step. */
struct search_view {
    const struct gp_model *gp;
    const struct search_point *best;  /* null before the first trial */
    const struct search_point *rival; /* the best as measured, which the GP may doubt */
    double best_score;
    bool best_pauses;
    double spread;        /* the best score less the median */
    unsigned trials_left; /* before the last rounds */
    double progress;      /* from 0 to 1 */
};

/* `space` and `options` must outlive it. A grid is the finest that has at most `points`. */
void search_init(struct tune_search *search, const struct search_space *space,
                 const struct tune_options *options, unsigned points);

/* Whether more of annealing's proposals are unlikely to gain. */
bool search_has_converged(const struct tune_search *search);

/* Only annealing looks at `view`. */
void search_propose(struct tune_search *search, const struct search_view *view,
                    struct search_point *point);
