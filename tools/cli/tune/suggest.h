/* `tune suggest`: the model's watermarks for the switches' traffic, or for a port that is
 * described. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/tune/central.h"

int suggest_run(struct central_tuner *central, const struct command_call *call,
                struct error *error);
