/* The commands that begin something on the switch, and collect its results until it is done. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

int capture_run(const struct invocation *invocation, const struct command_call *call,
                struct error *error);
int trace_run(const struct invocation *invocation, const struct command_call *call,
              struct error *error);
int record_run(const struct invocation *invocation, const struct command_call *call,
               struct error *error);
