#include "lib/tune/suggest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SCAN_LEVELS 6
#define HALVINGS 3
#define POLISH_STEPS 16
#define POLISH_RADIUS 0.06

/* These limits are wide, since real traffic differs from the model's. */
#define MAX_PAUSED 0.25
#define MIN_THROUGHPUT 0.85 /* of the floor */

struct suggest_model suggest_model_of(const struct search_space *space,
                                      const struct objective *objective)
{
    return (struct suggest_model){space, objective,
                                  fluid_predict(&space->groups[0].link, &space->groups[0].start)};
}

static struct metrics_change predict(const struct suggest_model *model,
                                     const struct search_point *point)
{
    const struct space_group *lead = &model->space->groups[0];
    struct watermarks marks = space_watermarks(lead, point->at[0]);
    struct tune_metrics measure = fluid_predict(&lead->link, &marks);

    return metrics_change_between(&model->start, &measure, fluid_base_ns(&lead->link));
}

/* A setting, with its predicted score. */
struct rated {
    float at[PARAMS];
    double score;
    bool pauses;
};

static struct search_point point_of(const struct suggest_model *model, const float at[PARAMS])
{
    struct search_point point = {0};

    memcpy(point.at[0], at, sizeof(point.at[0]));
    space_tie(model->space, &point);
    return point;
}

static void consider(const struct suggest_model *model, const float at[PARAMS], struct rated *best)
{
    struct search_point point = point_of(model, at);

    if (!space_allows(model->space, &point))
        return;

    struct metrics_change change = predict(model, &point);
    double score = score_of(model->objective, &change);
    if (score > best->score) {
        *best = (struct rated){.score = score, .pauses = change.paused > 0};
        memcpy(best->at, at, sizeof(best->at));
    }
}

/* Keeps a ramp's shape, and finds the size that suits it. */
static struct rated scale_ramp(const struct suggest_model *model, float alpha, float probability,
                               enum param size)
{
    float at[PARAMS] = {[PARAM_PROBABILITY] = probability, [PARAM_ALPHA] = alpha};
    float gap = 1.0F / (SCAN_LEVELS - 1);
    struct rated best = {.score = -INFINITY};

    for (unsigned level = 0; level < SCAN_LEVELS; level++) {
        at[size] = (float)level * gap;
        consider(model, at, &best);
    }
    for (unsigned i = 0; i < HALVINGS; i++) {
        float middle = best.at[size];

        gap /= 2;
        at[size] = fmaxf(middle - gap, 0);
        consider(model, at, &best);
        at[size] = fminf(middle + gap, 1);
        consider(model, at, &best);
    }
    return best;
}

/* Returns the best of three ramps: a slope up to 100 %, a gentle slope with a step, and a step. */
static struct rated best_ramp(const struct suggest_model *model, float alpha)
{
    const struct rated shapes[] = {scale_ramp(model, alpha, 1, PARAM_SPAN),
                                   scale_ramp(model, alpha, 0.4F, PARAM_SPAN),
                                   scale_ramp(model, alpha, 1, PARAM_MIN)};
    struct rated best = shapes[0];
    struct random random = {0};

    for (size_t i = 1; i < ARRAY_SIZE(shapes); i++)
        if (shapes[i].score > best.score)
            best = shapes[i];
    for (unsigned i = 0; i < POLISH_STEPS; i++) {
        struct search_point point = point_of(model, best.at);

        space_step(model->space, &random, &(struct search_step){.radius = POLISH_RADIUS}, &point);
        point.at[0][PARAM_ALPHA] = alpha;
        consider(model, point.at[0], &best);
    }
    return best;
}

static int by_score(const void *left, const void *right)
{
    double a = ((const struct suggested_point *)left)->score;
    double b = ((const struct suggested_point *)right)->score;

    return (a < b) - (a > b);
}

/*
 * A few pauses can clip the peaks of DCQCN's swings, so it tries the least alphas for as long as
 * they cause any. Beyond that the model cannot tell one alpha from another, and keeps the start's.
 */
unsigned suggest_best_points(const struct suggest_model *model,
                             struct suggested_point suggestions[MAX_SUGGESTIONS])
{
    const struct space_group *lead = &model->space->groups[0];
    struct rated best = best_ramp(model, space_alpha_at(lead->start.alpha));
    double alpha = lead->least_alpha;
    unsigned count = 0;

    do {
        suggestions[count++] = (struct suggested_point){point_of(model, best.at), best.score};
        if (count == MAX_SUGGESTIONS || alpha >= lead->start.alpha)
            break;
        best = best_ramp(model, space_alpha_at(alpha));
        alpha *= 2;
    } while (best.pauses);
    qsort(suggestions, count, sizeof(*suggestions), by_score);
    return count;
}

bool suggest_rules_out(const struct suggest_model *model, const struct search_point *point)
{
    struct metrics_change change = predict(model, point);

    return change.paused > MAX_PAUSED ||
           exp(change.throughput) < MIN_THROUGHPUT * model->objective->floor;
}

static struct watermarks suggest_in(const struct search_space *space,
                                    const struct objective *objective)
{
    struct suggest_model model = suggest_model_of(space, objective);
    struct suggested_point suggestions[MAX_SUGGESTIONS];

    suggest_best_points(&model, suggestions);
    return suggestions[0].score > 0
               ? space_watermarks(&space->groups[0], suggestions[0].point.at[0])
               : space->groups[0].start;
}

struct watermarks watermarks_suggest(const struct fluid_link *link,
                                     const struct objective *objective,
                                     const struct watermarks *current)
{
    struct search_space space;

    space_of_link(&space, link, current);
    return suggest_in(&space, objective);
}

json_t *suggestion_to_json(const struct tune_group *group, const struct fluid_link *link,
                           const struct objective *objective)
{
    struct search_space space;

    space_of_link(&space, link, &group->start);
    if (group->fragile)
        space.groups[0].least_alpha = group->start.alpha;

    struct watermarks marks = suggest_in(&space, objective);
    struct tune_metrics now = fluid_predict(link, &group->start),
                        then = fluid_predict(link, &marks);
    return json_pack("{ss si sI sI sI sI sf ss so}", "group", group->name.text, "qps", link->qps,
                     "queue_now_bytes", llround(now.queue_bytes), "throughput_now_bps",
                     llround(now.throughput_bps), "queue_bytes", llround(then.queue_bytes),
                     "throughput_bps", llround(then.throughput_bps), "paused", then.paused, "set",
                     watermarks_words(&marks).text, "watermarks",
                     watermarks_to_json(&marks, json_object()));
}
