/* The `tune` commands: on one switch's own tuner, or as the central tuner of several. */
#pragma once

#include "lib/api/commands.h"
#include "lib/config/setting.h"
#include "tools/cli/options.h"

/* The keys that a command takes, for help and completion. */
void tune_visit_keys(enum command_id id,
                     void (*visit)(void *context, const struct setting *setting), void *context);
