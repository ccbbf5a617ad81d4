#include "tools/cli/command_keys.h"

#include "lib/forecast/schedule.h"
#include "tools/cli/tune/tune.h"
#include "tools/cli/watch/metrics.h"
#include "tools/cli/watch/top.h"

static const struct setting *const own_keys[COMMAND_COUNT] = {
    [COMMAND_TOP] = top_settings,
    [COMMAND_METRICS] = metrics_settings,
    [COMMAND_FORECAST_ADD] = transfer_settings,
};

void command_keys_visit(enum command_id id,
                        void (*visit)(void *context, const struct setting *setting), void *context)
{
    const struct setting *setting = own_keys[id] ? own_keys[id] : commands[id].keys;

    for (; setting && setting->key; setting++)
        visit(context, setting);
    tune_visit_keys(id, visit, context);
}
