/* For comparison: each frame takes a path at random. The balance is perfect, and order is lost. */
#include "dataplane/policy.h"

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    for (struct placement *each = placements; each < placements + count; each++) {
        struct path_view views[MAX_NEXT_HOPS];

        each->hop = views[random_below(call->random, path_views(call, each, views))].hop;
        each->review_frames = 1;
    }
}

static const struct policy spray = {
    .schema = {.kind = POLICY_PATH, .name = "spray", .help = "each frame at random; it reorders"},
    .place = place,
    .unordered = true,
};
POLICY_REGISTER(spray);
