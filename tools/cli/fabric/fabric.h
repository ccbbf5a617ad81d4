/* Runs a command on several switches, or refuses one that is for a single switch. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

int fabric_run(const struct invocation *invocation, const struct command_call *call,
               struct error *error);
