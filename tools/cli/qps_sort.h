#pragma once

#include <jansson.h>

/* Puts the result of `show qps` in order, since the switch sorts only each part. Or -ENOMEM. */
int qps_sort(json_t *result);
