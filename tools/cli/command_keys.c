#include "tools/cli/command_keys.h"

#include "lib/forecast/schedule.h"
#include "tools/cli/tune/tune.h"

void command_keys_visit(enum command_id id,
                        void (*visit)(void *context, const struct setting *setting), void *context)
{
    /* `forecast add` shares its keys with schedule files, which lib/api does not link to. */
    const struct setting *setting =
        id == COMMAND_FORECAST_ADD ? transfer_settings : commands[id].keys;

    for (; setting && setting->key; setting++)
        visit(context, setting);
    tune_visit_keys(id, visit, context);
}
