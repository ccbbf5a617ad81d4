/* `rocesw metrics`: what `show` says, in Prometheus's text format, version 0.0.4. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

extern const struct setting metrics_settings[];

int metrics_run(const struct client_options *options, const struct command_call *call,
                struct error *error);
