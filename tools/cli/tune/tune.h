/* The `tune` commands: on one switch's own tuner, or as the central tuner of several. */
#pragma once

#include "lib/api/commands.h"
#include "lib/config/setting.h"
#include "tools/cli/options.h"

static inline bool is_tune(enum command_id id)
{
    return id >= COMMAND_TUNE_START && id <= COMMAND_TUNE_SUGGEST;
}

int tune_run(const struct invocation *invocation, const struct command_call *call,
             const struct notifier *warnings, struct error *error);

/* The keys that a command takes, for help and completion. */
void tune_visit_keys(enum command_id id,
                     void (*visit)(void *context, const struct setting *setting), void *context);
