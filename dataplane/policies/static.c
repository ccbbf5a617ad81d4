/* Static thresholds: every priority group and queue has the same fixed limit on shared buffer. */
#include "dataplane/tables.h"

struct static_settings {
    uint64_t limit_bytes;
};

static const struct setting settings[] = {
    {.key = "limit",
     .type = SETTING_BYTES,
     .offset = offsetof(struct static_settings, limit_bytes),
     .fallback = "1MiB",
     .max = "4GiB",
     .flags = SETTING_LIVE,
     .help = "the shared buffer that each group or lossy queue may use"},
    {0},
};

static struct share share(const struct policy_call *call, const struct claimant *claimant)
{
    const struct static_settings *own = call->settings;

    (void)claimant;
    return (struct share){.base_cells = own->limit_bytes / call->tables->profile->cell_bytes};
}

static const struct policy fixed = {
    .schema = {.kind = POLICY_BUFFER,
               .name = "static",
               .help = "each group or queue may use a fixed amount",
               .settings = settings,
               .settings_size = sizeof(struct static_settings)},
    .share = share,
};
POLICY_REGISTER(fixed);
