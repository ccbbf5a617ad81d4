/* The switches that a command is for, by name. One switch alone is a set too. */
#pragma once

#include "lib/config/ini.h"
#include "tools/cli/options.h"

struct switch_set {
    const struct client_options *options;
    size_t count;
    struct switch_entry {
        const char *socket;   /* null for the default one */
        struct ini_name name; /* its socket's path, if it did not answer or shares its name */
        char id[32];          /* as far leaves know it, or empty */
    } each[MAX_SOCKETS];
};

/* A fabric's switches are asked for their names. One that has two of the sockets is there once. */
void switches_find(struct switch_set *set, const struct client_options *options);

/* As client_call, for the nth. In a fabric, errors and warnings begin with its name. */
int switches_call(const struct switch_set *set, size_t n, const char *const *words, size_t count,
                  const struct notifier *warnings, json_t **result, struct error *error);

/* The outcomes of one command on each switch. Starts zeroed. */
struct switch_outcomes {
    size_t successes;
    int failure, refusal; /* the first of each; a refusal is -EINVAL */
    struct error failure_error, refusal_error;
};

/* Prints each failure but the first as a warning. */
void outcomes_add(struct switch_outcomes *outcomes, int result, const struct error *error);

/* The first failure. A refusal counts only if no switch has succeeded, as for a port of one's. */
int outcomes_result(const struct switch_outcomes *outcomes, struct error *error);

/* A new object with "switch" first, and then the row's members. */
json_t *row_of_switch(const char *name, json_t *row);

/* Appends each of `rows`, as row_of_switch makes it, to the array under `key` in `merged`. */
void merge_rows(json_t *merged, const char *key, const char *name, json_t *rows);
