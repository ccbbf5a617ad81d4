/* Turns a tuned setting into files that load over its scenarios. */
#pragma once

#include "tools/lab/tune/trial.h"

/*
 * Makes an object that maps each file's name to its sections: best.ini for the first scenario, and
 * a file for each further one that needs other sections. A single scenario with several switches
 * also gets one for each switch. The caller frees `*fragments`, whether or not this fails.
 */
int fragments_make(const struct trial_request *requests, unsigned count,
                   const struct tune_sample *names, const struct tune_setting *setting,
                   json_t **fragments, struct error *error);

/* The sections for the nth scenario. */
const char *fragment_of_scenario(const json_t *fragments, unsigned n);
