/* `rocesw top`: top.c takes samples, top_rates.c computes rates, and top_draw.c draws them. */
#pragma once

#include <stdio.h>

#include "lib/api/commands.h"
#include "tools/cli/options.h"
#include "tools/cli/watch/screen.h"

/* In a shorter window, a single burst would show as an absurd rate. */
#define TOP_SHORTEST_WINDOW_NS 50e6

/*
 * The rates between two of the switch's samples, as docs/watching.md lists them; or null. The
 * samples were at most `most_ns` apart, which reveals a `clear` or a restart between them.
 */
json_t *top_rates(const json_t *before, const json_t *now, double most_ns, size_t qps);

/* Adds one switch's rates to a fabric's, whose rows name their switch. */
void top_rates_merge(json_t *merged, const char *name, json_t *rates);

/* Writes lines that fit the window. Each ends with `line_end`. */
void top_draw(FILE *out, const json_t *rates, struct screen_size window, bool all,
              const char *line_end);
