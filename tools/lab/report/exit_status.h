/* How the commands of rocesw-lab report a failure. */
#pragma once

#include "lib/error.h"

/* Returns 0 if `result` is 0. Otherwise prints the error and returns `status`, or 1 for -ENOMEM. */
int exit_status(int result, const struct error *error, int status);
