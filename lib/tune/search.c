#include "lib/tune/search.h"

#include <math.h>
#include <string.h>

#define INITIAL_TRIALS 8 /* before annealing starts */
#define NEIGHBORS 300    /* that are rated for each trial */
#define SHORTLIST 8
#define INITIAL_DRAWS 12
#define FIRST_RADIUS 0.35
#define LAST_RADIUS 0.08
#define FIRST_TEMPERATURE 0.3 /* of the spread */
#define LAST_TEMPERATURE 0.01
#define PER_GROUP_FROM 0.6 /* of the search; from then on, groups may differ */
#define EXPLORE_UNTIL 0.85
#define EXPLORATION 2
#define EXPLORE_SHARE 0.5    /* replaces the next two in an exploring step */
#define SUGGESTION_SHARE 0.2 /* of the neighbours start at a suggestion */
#define RANDOM_SHARE 0.25    /* of the neighbours are drawn at random */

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
            admitted += space_allows(search->space, &point);
    }
}

void search_init(struct tune_search *search, const struct search_space *space,
                 const struct tune_options *options, unsigned points)
{
    *search =
        (struct tune_search){.space = space, .options = options, .random = {mix64(options->seed)}};
    if (options->method == METHOD_GRID)
        choose_grid(search, points);
    if (options->method == METHOD_ANNEAL && options->model) {
        search->model = suggest_model_of(space, &options->objective);
        search->suggestion_count = suggest_best_points(&search->model, search->suggestions);
    }
}

static bool next_node(struct tune_search *search, struct search_point *point)
{
    while (grid_node(search, search->levels, search->next_node, point)) {
        search->next_node++;
        if (space_allows(search->space, point))
            return true;
    }
    return false;
}

static bool is_ruled_out(const struct tune_search *search, const struct search_point *point)
{
    return search->options->model && suggest_rules_out(&search->model, point);
}

/* Proposes the fluid model's suggestions, and then random points that it does not rule out. */
static void propose_initial(struct tune_search *search, struct search_point *point)
{
    if (search->proposed < search->suggestion_count) {
        *point = search->suggestions[search->proposed].point;
        return;
    }
    for (unsigned i = 0; i < INITIAL_DRAWS; i++) {
        space_draw(search->space, &search->random, point);
        if (!is_ruled_out(search, point))
            return;
    }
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
    if (search->proposed == INITIAL_TRIALS || view->best_score - current_score > 3 * temperature)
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
    double radius = cooled(FIRST_RADIUS, LAST_RADIUS, view->progress), improvements[SHORTLIST + 1];
    struct search_point shortlist[SHORTLIST + 1];
    struct tune_setting setting;
    unsigned listed = 0;
    /* Every other step explores, since PFC-limited and ECN-limited settings are separate optima. */
    bool explores = search->proposed % 2 && view->progress < EXPLORE_UNTIL;

    accept_or_stay(search, view);
    for (unsigned i = 0; i < NEIGHBORS; i++) {
        const struct search_step step_size = {
            .radius = radius * exp2(3 * random_unit(&search->random) - 2),
            .one_group = view->progress > PER_GROUP_FROM && i % 2,
            .all_params = view->best_pauses || !space->compressed, /* the rest need pauses */
        };
        unsigned place = listed;

        *point = search->current;
        if (search->suggestion_count &&
            random_unit(&search->random) < (explores ? EXPLORE_SHARE : SUGGESTION_SHARE))
            *point =
                search->suggestions[random_below(&search->random, search->suggestion_count)].point;
        if (random_unit(&search->random) < (explores ? EXPLORE_SHARE : RANDOM_SHARE))
            space_draw(space, &search->random, point);
        else
            space_step(space, &search->random, &step_size, point);
        if (explores)
            flip_alpha(space, view->best, point);
        if (!space_allows(space, point) && (listed || i + 1 < NEIGHBORS))
            continue;
        space_setting(space, point, &setting);

        double improvement = gp_expected_improvement(view->gp, &setting, view->best_score,
                                                     explores ? EXPLORATION : 1);
        for (; place && improvements[place - 1] < improvement; place--) {
            improvements[place] = improvements[place - 1];
            shortlist[place] = shortlist[place - 1];
        }
        improvements[place] = improvement;
        shortlist[place] = *point;
        listed += listed < SHORTLIST;
    }

    /* If the fluid model rules out the best point measured, it is wrong here and is ignored. */
    unsigned chosen = 0;
    if (!is_ruled_out(search, view->best))
        while (chosen < listed && is_ruled_out(search, &shortlist[chosen]))
            chosen++;
    *point = shortlist[chosen % listed];
}

void search_propose(struct tune_search *search, const struct search_view *view,
                    struct search_point *point)
{
    *point = (struct search_point){0};
    if (search->options->method != METHOD_ANNEAL) {
        if (search->options->method == METHOD_RANDOM || !next_node(search, point))
            space_draw(search->space, &search->random, point);
    } else if (search->proposed < INITIAL_TRIALS || !view->best) {
        propose_initial(search, point);
    } else {
        anneal(search, view, point);
    }
    search->latest = *point;
    search->proposed++;
}
