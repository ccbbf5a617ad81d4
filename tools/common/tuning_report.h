/* Writes and prints a tuner's result from its summary, for the lab and for live switches. */
#pragma once

#include <jansson.h>

#include "lib/error.h"

/* Call before the search. Makes the folder, and checks that the files can be written. */
int tuning_prepare(const char *folder, struct error *error);

/*
 * Writes summary.json, history.csv, history.svg, sonic.json, and an INI file for each member of
 * `fragments`, which maps a file's name to its sections. All appear, or none.
 */
int tuning_write(json_t *summary, json_t *fragments, const char *folder, struct error *error);

/* Prints a summary, or the reply to `tune status`, for people. */
int tuning_print(json_t *status, struct error *error);
