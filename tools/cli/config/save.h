/* `save`: the switch gives the text, and the file is written here, with the user's rights. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

int save_run(const struct invocation *invocation, const struct command_call *call,
             const struct notifier *warnings, struct error *error);
