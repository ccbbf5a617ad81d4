#pragma once

#include <jansson.h>

#include "lib/error.h"

/* Prints {section: {key: value}} as a file that roceswd loads. If it cannot, it prints nothing. */
int ini_print(json_t *config, struct error *error);
