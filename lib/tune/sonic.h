/* A tuned setting as tables of SONiC's CONFIG_DB. It keeps no state, so any thread may call. */
#pragma once

#include "lib/tune/sample.h"

/* The nearest that SONiC can express: a whole percentage, and a power of two from 1/256 to 128. */
double sonic_probability(double probability);
double sonic_alpha(double alpha);

/*
 * WRED_PROFILE and BUFFER_PROFILE, with a profile in each for every group of `names` that the
 * setting changes. Null if memory ran out.
 */
json_t *sonic_tables(const struct tune_sample *names, const struct tune_setting *setting);
