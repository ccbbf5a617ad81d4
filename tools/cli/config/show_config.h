/* Prints a switch's settings as a file that roceswd loads. */
#pragma once

#include <jansson.h>

#include "lib/error.h"

/* `config` is {section: {key: value}}. A `title` comes first as a comment. On failure, nothing is
 * printed. */
int ini_print(const char *title, json_t *config, struct error *error);
