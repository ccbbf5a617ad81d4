/*
 * A first guess at the uplinks of transfers that start together. Leaves that have the same
 * forecasts make the same guess, and their reservations then need no evictions. A wrong guess costs
 * nothing but those. Only the timeline's thread may call.
 */
#pragma once

#include "lib/forecast/timeline.h"

#define NO_FIRST_PATH UINT8_MAX

/*
 * Sets the `first_path` of the transfer's pair, and of others that start with it and have none. Its
 * source must be local, and `uplinks` at most 64.
 */
void first_paths_guess(struct timeline *timeline, const struct timeline_transfer *transfer,
                       unsigned uplinks);
