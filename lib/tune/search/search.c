#include "lib/tune/search/search.h"

#include <math.h>
#include <string.h>

#define NEIGHBORS 300        /* that are rated for each trial */
#define MIN_PROPOSALS 14     /* before a search may end early */
#define UNPROMISING_RUN 4    /* proposals in a row that end it */
#define PROMISING_GAIN 0.3   /* in points, or else */
#define PROMISING_SHARE 0.02 /* of the best score */
#define FIRST_RADIUS 0.15
#define LAST_RADIUS 0.06
#define FIRST_TEMPERATURE 0.3 /* of the spread */
#define LAST_TEMPERATURE 0.01
#define PER_GROUP_FROM 0.6    /* of the search; from then on, groups may differ */
#define EXPLORE_WHILE_LEFT 12 /* trials, in which to refine what it finds */
#define EXPLORE_EVERY 4
#define SHAPE_SHARE 0.25 /* of the neighbours have one of the usual shapes */
#define RANDOM_SHARE 0.1 /* are drawn at random */

/* Node `n` of the grid; false once there are no more. */
static bool grid_node(const struct tune_search *search, const unsigned *levels, unsigned n,
                      struct search_point *point)
{
    memset(point->at[0], 0, sizeof(point->at[0]));
    for (unsigned param = 0; param < MAIN_PARAMS; n /= levels[param++])
        point->at[0][param] =
            levels[param] > 1 ? (float)(n % levels[param]) / (float)(levels[param] - 1) : 0.5F;
    space_tie(search->space, point);
    return !n;
}

/* Without marking, ramps do not differ, so one node stands for all of them. */
static bool is_distinct(const struct tune_search *search, const struct search_point *point)
{
    const float *at = point->at[0];

    return space_watermarks(&search->space->groups[0], at).ecn ||
           (at[PARAM_MIN] >= 1 && at[PARAM_SPAN] <= 0 && at[PARAM_PROBABILITY] <= 0);
}

static void choose_grid(struct tune_search *search, unsigned points)
{
    static const enum param order[] = {PARAM_SPAN, PARAM_MIN, PARAM_ALPHA, PARAM_PROBABILITY};
    unsigned levels[MAIN_PARAMS] = {1, 1, 1, 1};
    struct search_point point;

    for (unsigned step = 0, admitted = 0, nodes = 0; admitted <= points && nodes <= 16 * points;
         step++) {
        memcpy(search->levels, levels, sizeof(levels));
        levels[order[step % MAIN_PARAMS]]++;
        for (admitted = nodes = 0; grid_node(search, levels, nodes, &point); nodes++)
            admitted += is_distinct(search, &point);
    }
}

static void add_opening(struct tune_search *search, struct search_point point)
{
    struct tune_setting setting, other;

    space_setting(search->space, &point, &setting);
    for (unsigned i = 0; i < search->opening_count; i++) {
        space_setting(search->space, &search->openings[i], &other);
        if (settings_equal(&setting, &other))
            return;
    }
    search->openings[search->opening_count++] = point;
}

/* The model's suggestions, a few shapes at the least alpha, and for step or tail no marking at all.
 */
static void choose_openings(struct tune_search *search)
{
    const struct search_space *space = search->space;
    const struct tune_options *options = search->options;
    float start_alpha = space_alpha_at(space->groups[0].start.alpha);
    struct search_point suggestions[SUGGESTIONS] = {
        space_shape(space, SHAPE_RAMP, 0.1, 0), space_shape(space, SHAPE_RAMP, 0.5, start_alpha)};

    if (options->objective.kind != OBJECTIVE_QUEUE)
        add_opening(search, space_shape(space, SHAPE_STEP, 1, start_alpha));
    if (options->model)
        suggest_points(space, &options->objective, suggestions);
    add_opening(search, suggestions[0]);
    add_opening(search, space_shape(space, SHAPE_RAMP, 0.4, 0));
    add_opening(search, space_shape(space, SHAPE_STEP, 0.25, 0));
    add_opening(search, space_shape(space, SHAPE_RAMP, 0.7, 0));
    add_opening(search, suggestions[1]);
}

void search_init(struct tune_search *search, const struct search_space *space,
                 const struct tune_options *options, unsigned points)
{
    *search =
        (struct tune_search){.space = space, .options = options, .random = {mix64(options->seed)}};
    if (options->method == METHOD_GRID)
        choose_grid(search, points);
    if (options->method == METHOD_ANNEAL)
        choose_openings(search);
}

static bool next_node(struct tune_search *search, struct search_point *point)
{
    while (grid_node(search, search->levels, search->next_node, point)) {
        search->next_node++;
        if (is_distinct(search, point))
            return true;
    }
    return false;
}

static double cooled(double first, double last, double progress)
{
    return first * pow(last / first, progress);
}

static double predicted_score(const struct tune_search *search, const struct search_view *view,
                              const struct search_point *point)
{
    struct tune_setting setting;

    space_setting(search->space, point, &setting);
    return gp_mean_score(view->gp, &setting);
}

/* The Metropolis rule, on the GP's mean scores so that trial noise does not decide. */
static void accept_or_stay(struct tune_search *search, const struct search_view *view)
{
    double temperature =
        view->spread * cooled(FIRST_TEMPERATURE, LAST_TEMPERATURE, view->progress) + 1e-9;
    double current_score = predicted_score(search, view, &search->current);
    double latest_score = predicted_score(search, view, &search->latest);

    if (random_unit(&search->random) < exp((latest_score - current_score) / temperature)) {
        search->current = search->latest;
        current_score = latest_score;
    }
    /* Restart from the best point if the walk is more than three temperatures below it. */
    if (search->proposed == search->opening_count ||
        view->best_score - current_score > 3 * temperature)
        search->current = *view->best;
}

/* Moves alpha to the end of its range that is further from the best point's. */
static void flip_alpha(const struct search_space *space, const struct search_point *best,
                       struct search_point *point)
{
    for (unsigned i = 0; i < space->count; i++)
        point->at[i][PARAM_ALPHA] = best->at[0][PARAM_ALPHA] < 0.5F ? 1 : 0;
}

/* A trial costs far more than a prediction, so many neighbours are rated and only one is tried. */
static void anneal(struct tune_search *search, const struct search_view *view,
                   struct search_point *point)
{
    const struct search_space *space = search->space;
    double radius = cooled(FIRST_RADIUS, LAST_RADIUS, view->progress), most = -INFINITY;
    struct search_point chosen = *view->best;
    struct tune_setting setting;

    /* Some steps explore, since PFC-limited and ECN-limited settings are separate optima. */
    bool explores = search->proposed % EXPLORE_EVERY == 0 && view->trials_left > EXPLORE_WHILE_LEFT;

    accept_or_stay(search, view);
    for (unsigned i = 0; i < NEIGHBORS; i++) {
        const struct search_step step_size = {
            .radius = radius * exp2(3 * random_unit(&search->random) - 2),
            .one_group = view->progress > PER_GROUP_FROM && i % 2 && !space->alike,
            .all_params = view->best_pauses || !space->compressed, /* the rest need pauses */
        };

        double kind = random_unit(&search->random);

        *point = i % 3 ? search->current : *view->rival;
        if (kind < SHAPE_SHARE)
            *point = space_shape(space, i % SHAPES, random_unit(&search->random),
                                 point->at[0][PARAM_ALPHA]);
        else if (kind < SHAPE_SHARE + RANDOM_SHARE && view->trials_left > EXPLORE_WHILE_LEFT)
            space_draw(space, &search->random, point);
        else
            space_step(space, &search->random, &step_size, point);
        if (explores)
            flip_alpha(space, view->best, point);
        space_setting(space, point, &setting);
        if (gp_has_tried(view->gp, &setting))
            continue;

        double improvement = gp_expected_improvement(view->gp, &setting, view->best_score);
        if (improvement > most) {
            most = improvement;
            chosen = *point;
        }
    }
    *point = chosen;
    space_setting(space, point, &setting);

    bool is_promising = gp_expected_improvement(view->gp, &setting, fmax(view->best_score, 0)) >
                        fmax(PROMISING_GAIN, PROMISING_SHARE * view->best_score);
    search->unpromising = is_promising ? 0 : search->unpromising + 1;
}

bool search_has_converged(const struct tune_search *search)
{
    return search->proposed >= MIN_PROPOSALS && search->unpromising >= UNPROMISING_RUN;
}

void search_propose(struct tune_search *search, const struct search_view *view,
                    struct search_point *point)
{
    *point = (struct search_point){0};
    if (search->options->method != METHOD_ANNEAL) {
        if (search->options->method == METHOD_RANDOM || !next_node(search, point))
            space_draw(search->space, &search->random, point);
    } else if (search->proposed < search->opening_count) {
        *point = search->openings[search->proposed];
    } else if (!view->best) {
        space_draw(search->space, &search->random, point);
    } else {
        anneal(search, view, point);
    }
    search->latest = *point;
    search->proposed++;
}
