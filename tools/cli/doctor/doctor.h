/* `rocesw doctor`: checks of the machine and of a running switch, and tests of its links. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

static inline bool is_doctor(enum command_id id)
{
    return id == COMMAND_DOCTOR || id == COMMAND_DOCTOR_LOOP || id == COMMAND_DOCTOR_HOST;
}

/* Prints the findings. Fails if a check did, or if the switch that a test needs does not answer. */
int doctor_run(const struct client_options *options, const struct command_call *call,
               struct error *error);
