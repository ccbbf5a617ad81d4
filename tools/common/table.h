/* Prints any JSON result as tables. */
#pragma once

#include <jansson.h>

#include "lib/api/commands.h"

/*
 * Prints a result for people, from its shape alone: a list of objects is a table, and an object is
 * its keys and values, then its tables. A null `view` shows every column and row.
 */
int tables_print(json_t *result, const struct command_view *view, struct error *error);
