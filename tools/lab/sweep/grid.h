/* The parameter grid of a sweep. A zeroed grid has one combination, which changes nothing. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/error.h"

#define GRID_MAX_KEYS 32
#define GRID_MAX_RUNS 10000

struct grid_key {
    char *section, *key;
    json_t *values;   /* strings: one, or one for each step of its dimension */
    size_t dimension; /* keys of one dimension step together */
};

struct grid {
    struct grid_key keys[GRID_MAX_KEYS];
    size_t key_count;
    size_t steps[GRID_MAX_KEYS]; /* of each dimension; the last changes fastest */
    size_t dimension_count;
    uint64_t *seeds; /* with none, each run uses its own seed */
    size_t seed_count;
};

/*
 * Reads 'SECTION KEY=A,B,C KEY=D,E,F', where brackets keep a value's own commas, as a new
 * dimension or, with `along`, as more keys of the last one.
 */
int grid_vary(struct grid *grid, const char *text, bool along, struct error *error);

/* "5" is the seeds 1 to 5. Otherwise a list of seeds and ranges: "3,8,10-12". */
int grid_seeds(struct grid *grid, const char *text, struct error *error);
void grid_free(struct grid *grid);

/* The number of combinations, not counting seeds. Times the seeds, it is at most GRID_MAX_RUNS. */
size_t grid_combinations(const struct grid *grid);

/* These make new values, or null if memory ran out. */
json_t *grid_settings(const struct grid *grid, size_t combination);  /* {"SECTION KEY": VALUE} */
json_t *grid_name(const struct grid *grid, size_t combination);      /* "KEY=VALUE KEY=VALUE" */
json_t *grid_set_words(const struct grid *grid, size_t combination); /* ["--set", TEXT, ...] */
