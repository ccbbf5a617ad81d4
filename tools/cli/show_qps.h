/* The switch sorts each part of its reply to `show qps`, and the CLI sorts the whole. */
#pragma once

#include <jansson.h>

/* Returns 0, or -ENOMEM. */
int qps_sort(json_t *result);
