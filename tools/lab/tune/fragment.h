/* A tuned setting as INI fragments. */
#pragma once

#include "tools/lab/tune/trial.h"

/*
 * Makes the files for tuning_write: best.ini for the scenario and, if there are several switches,
 * one for each that roceswd loads. The caller frees `*fragments`, on failure too.
 */
int fragments_make(const struct trial_request *request, const struct tune_sample *names,
                   const struct tune_setting *setting, json_t **fragments, struct error *error);
