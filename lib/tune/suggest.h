/*
 * Suggests watermarks from the fluid model alone, with no trials. A search takes a few hundred
 * predictions. It keeps no state, so any thread may call.
 */
#pragma once

#include "lib/tune/space.h"

/*
 * The watermarks that suit `link`, with its fan-in of `qps`; `current` if the model knows none
 * better. It takes up to about 0.3 s, so a caller that is in a hurry should keep its answers.
 */
struct watermarks watermarks_suggest(const struct fluid_link *link,
                                     const struct objective *objective,
                                     const struct watermarks *current);

/* The fluid model of a space's most congested group, with its prediction for the start. */
struct suggest_model {
    const struct search_space *space;
    const struct objective *objective;
    struct tune_metrics start;
};

struct suggest_model suggest_model_of(const struct search_space *space,
                                      const struct objective *objective);

#define MAX_SUGGESTIONS 4

struct suggested_point {
    struct search_point point; /* all groups alike */
    double score;
};

/* The best setting for each of a few values of alpha, the very best first. Returns how many. */
unsigned suggest_best_points(const struct suggest_model *model,
                             struct suggested_point suggestions[MAX_SUGGESTIONS]);

/* Whether PFC rather than ECN would hold the queue, or the link would mostly idle. */
bool suggest_rules_out(const struct suggest_model *model, const struct search_point *point);

/* A row of `tune suggest`. Null if memory ran out. */
json_t *suggestion_to_json(const struct tune_group *group, const struct fluid_link *link,
                           const struct objective *objective);
