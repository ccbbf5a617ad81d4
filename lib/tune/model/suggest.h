/*
 * Suggests watermarks from the model alone, with no trials. It keeps no state, so any thread may
 * call.
 */
#pragma once

#include "lib/tune/search/space.h"

#define SUGGESTIONS 2

/*
 * For a search to begin with, with all groups alike: the best point, and the best at the other end
 * of alpha's range. It makes about 100 predictions.
 */
void suggest_points(const struct search_space *space, const struct objective *objective,
                    struct search_point points[SUGGESTIONS]);

/*
 * A row of `tune suggest`, or null if memory ran out. Its setting keeps the floor with transfers of
 * each size that `options` allows, against both the group's own watermarks and SONiC's. It takes
 * up to a few seconds.
 */
json_t *suggestion_to_json(const struct tune_group *group, const struct model_link *given,
                           const struct tune_options *options);
