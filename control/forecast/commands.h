/* `forecast add`, `load` and `cancel`. For the control thread. */
#pragma once

#include "control/daemon.h"
#include "lib/api/commands.h"

/* Fails with -EINVAL for wrong words and -ENOSPC for a full timeline, having changed nothing. */
int forecast_command(struct daemon *daemon, const struct command_call *call, struct error *error);
