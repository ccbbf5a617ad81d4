#include "dataplane/policy.h"

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    for (struct placement *each = placements; each < placements + count; each++) {
        struct path_view views[MAX_NEXT_HOPS], *best = views;
        unsigned paths = path_views(call, each, views);

        for (unsigned i = 1; i < paths; i++)
            if (views[i].near.delay < best->near.delay)
                best = &views[i];
        each->hop = best->hop;
        each->review_frames = 256;
    }
}

static const struct policy shortest = {
    .schema = {.kind = POLICY_PATH, .name = "shortest", .help = "the shortest queue"},
    .place = place,
    .probes = true,
};
POLICY_REGISTER(shortest);
