/* `rocesw top`: top.c keeps time, top_rates.c does the sums, and top_draw.c lays them out. */
#pragma once

#include <stdio.h>

#include "lib/api/commands.h"
#include "tools/cli/options.h"
#include "tools/cli/watch/screen.h"

/* Over less than this, one burst would read as an absurd rate. */
#define TOP_SHORTEST_WINDOW_NS 50e6

extern const struct setting top_settings[];

/*
 * What happened between two of the switch's samples, as docs/watching.md lists it; or null.
 * They were taken at most `most_ns` apart, which shows whether a clear or a restart came between.
 */
json_t *top_rates(const json_t *before, const json_t *now, double most_ns, size_t qps);

/* Writes lines that fit the window. Each ends with `line_end`. */
void top_draw(FILE *out, const json_t *rates, struct screen_size window, bool all,
              const char *line_end);
