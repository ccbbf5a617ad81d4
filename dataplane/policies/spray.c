/* For comparison: each frame takes a path of its own, so hosts must take any order. */
#include "dataplane/policy.h"

enum spray_choice {
    SPRAY_RANDOM,
    SPRAY_IN_TURN,
};

struct spray_settings {
    unsigned choice;
};

static const char *const choice_names[] = {"random", "in_turn", NULL};

static const struct setting settings[] = {
    {"choice", SETTING_CHOICE, offsetof(struct spray_settings, choice), "random",
     .choices = choice_names, .flags = SETTING_LIVE,
     .help = "A frame's next hop is drawn at random, or is the one after its QP's last"},
    {0},
};

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    const struct spray_settings *own = call->settings;

    for (struct placement *each = placements; each < placements + count; each++) {
        struct path_view views[MAX_NEXT_HOPS];
        unsigned paths = path_views(call, each, views);
        unsigned choice = (unsigned)random_below(call->random, paths);

        for (unsigned i = 0; own->choice == SPRAY_IN_TURN && i < paths; i++)
            if (views[i].hop == each->current)
                choice = (i + 1) % paths;
        each->hop = views[choice].hop;
        each->review_frames = 1;
    }
}

static const struct policy spray = {
    .schema = {.kind = POLICY_PATH,
               .name = "spray",
               .help = "a path for each frame; it reorders",
               .settings = settings,
               .settings_size = sizeof(struct spray_settings)},
    .place = place,
    .unordered = true,
};
POLICY_REGISTER(spray);
