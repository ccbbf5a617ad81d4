/* `tune lease`: what a central tuner sends to each switch. For the control thread. */
#pragma once

#include "control/tune/tuning.h"

/* Serves one request at `tuning->now`. The caller frees `*body`, which is null if memory ran out.
 */
int tuning_lease(struct tuning *tuning, const struct command_call *call,
                 const struct notifier *warnings, json_t **body, struct error *error);
