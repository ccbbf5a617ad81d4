/* For comparison, as LetFlow does: after a gap in its frames, a QP takes a new path at random. */
#include "dataplane/policy.h"

struct flowlet_settings {
    tick_t gap;
};

static const struct setting settings[] = {
    {"gap", SETTING_TIME, offsetof(struct flowlet_settings, gap), "100us", "0", "10s",
     .flags = SETTING_LIVE, .help = "The silence after which a QP may take another path"},
    {0},
};

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    const struct flowlet_settings *own = call->settings;

    for (struct placement *each = placements; each < placements + count; each++) {
        struct path_view views[MAX_NEXT_HOPS];

        if (each->current && each->since_ticks > own->gap)
            each->hop = views[random_below(call->random, path_views(call, each, views))].hop;
        each->review_frames = 1;
    }
}

static const struct policy flowlet = {
    .schema = {.kind = POLICY_PATH,
               .name = "flowlet",
               .help = "a new path at random after a gap; it reorders if the gap is too short",
               .settings = settings,
               .settings_size = sizeof(struct flowlet_settings)},
    .place = place,
    .unordered = true,
};
POLICY_REGISTER(flowlet);
