#include "lib/tune/search.h"

#include <math.h>
#include <string.h>

#define OPENING 8     /* trials that look around before annealing starts */
#define NEIGHBORS 300 /* that are rated for each trial */
#define SHORTLIST 8
#define DRAWS_FOR_A_GAP 12
#define FIRST_RADIUS 0.35
#define LAST_RADIUS 0.08
#define FIRST_HEAT 0.3 /* of the spread */
#define LAST_HEAT 0.01
#define GROUPS_PART_AT 0.6 /* of the way */
#define BOLD_UNTIL 0.85
#define BOLDNESS 2
#define BOLD_SHARE 0.5 /* in place of the next two */
#define SUGGESTION_SHARE                                                                           \
    0.2                 /* of the neighbours are the advice's, which may have missed narrowly */
#define LEAP_SHARE 0.25 /* of the neighbours are from anywhere */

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

    for (unsigned turn = 0, admitted = 0, nodes = 0; admitted <= points && nodes <= 16 * points;
         turn++) {
        memcpy(search->levels, levels, sizeof(levels));
        levels[order[turn % MAIN_PARAMS]]++;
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

/* The model's advice, and then points at random among those that it allows. */
static void open_up(struct tune_search *search, struct search_point *point)
{
    if (search->proposed < search->suggestion_count) {
        *point = search->suggestions[search->proposed].point;
        return;
    }
    for (unsigned i = 0; i < DRAWS_FOR_A_GAP; i++) {
        space_draw(search->space, &search->random, point);
        if (!is_ruled_out(search, point))
            return;
    }
}

static double cooled(double first, double last, double progress)
{
    return first * pow(last / first, progress);
}

static double expect(const struct tune_search *search, const struct search_view *view,
                     const struct search_point *point)
{
    struct tune_setting setting;

    space_setting(search->space, point, &setting);
    return gp_mean_score(view->gp, &setting);
}

/* Metropolis's rule, on scores from which the surface has taken the noise. */
static void accept_or_stay(struct tune_search *search, const struct search_view *view)
{
    double heat = view->spread * cooled(FIRST_HEAT, LAST_HEAT, view->progress) + 1e-9;
    double here = expect(search, view, &search->current);
    double there = expect(search, view, &search->latest);

    if (random_unit(&search->random) < exp((there - here) / heat)) {
        search->current = search->latest;
        here = there;
    }
    /* A walk that has strayed further than this heat explains starts again from the best. */
    if (search->proposed == OPENING || view->best_score - here > 3 * heat)
        search->current = *view->best;
}

/* To the end of alpha's range that is further from the best's. */
static void cross_over(const struct search_space *space, const struct search_point *best,
                       struct search_point *point)
{
    for (unsigned i = 0; i < space->count; i++)
        point->at[i][PARAM_ALPHA] = best->at[0][PARAM_ALPHA] < 0.5F ? 1 : 0;
}

/* Trials are dear and ratings cheap, so of many neighbours only the most promising is tried. */
static void anneal(struct tune_search *search, const struct search_view *view,
                   struct search_point *point)
{
    const struct search_space *space = search->space;
    double radius = cooled(FIRST_RADIUS, LAST_RADIUS, view->progress), promises[SHORTLIST + 1];
    struct search_point shortlist[SHORTLIST + 1];
    struct tune_setting setting;
    unsigned listed = 0;
    /* Every other step is reheated, since PFC and ECN each make a hill of their own. */
    bool is_bold = search->proposed % 2 && view->progress < BOLD_UNTIL;

    accept_or_stay(search, view);
    for (unsigned i = 0; i < NEIGHBORS; i++) {
        const struct search_step step_size = {
            .radius = radius * exp2(3 * random_unit(&search->random) - 2),
            .one_group = view->progress > GROUPS_PART_AT && i % 2,
            .all_params = view->best_pauses || !space->compressed, /* else the rest do nothing */
        };
        unsigned place = listed;

        *point = search->current;
        if (search->suggestion_count &&
            random_unit(&search->random) < (is_bold ? BOLD_SHARE : SUGGESTION_SHARE))
            *point =
                search->suggestions[random_below(&search->random, search->suggestion_count)].point;
        if (random_unit(&search->random) < (is_bold ? BOLD_SHARE : LEAP_SHARE))
            space_draw(space, &search->random, point);
        else
            space_step(space, &search->random, &step_size, point);
        if (is_bold)
            cross_over(space, view->best, point);
        if (!space_allows(space, point) && (listed || i + 1 < NEIGHBORS))
            continue;
        space_setting(space, point, &setting);

        double promise =
            gp_expected_improvement(view->gp, &setting, view->best_score, is_bold ? BOLDNESS : 1);
        for (; place && promises[place - 1] < promise; place--) {
            promises[place] = promises[place - 1];
            shortlist[place] = shortlist[place - 1];
        }
        promises[place] = promise;
        shortlist[place] = *point;
        listed += listed < SHORTLIST;
    }

    /* Where trials have proved the model wrong, it has no say. */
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
    } else if (search->proposed < OPENING || !view->best) {
        open_up(search, point);
    } else {
        anneal(search, view, point);
    }
    search->latest = *point;
    search->proposed++;
}
