/* `events`: asks the switch again and again for what has followed the last event that it saw. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

int events_run(const struct invocation *invocation, const struct command_call *call,
               const struct notifier *warnings, struct error *error);
