/* The command line of `rocesw-lab run`. */
#pragma once

#include <stdio.h>

#include "lib/config/patch.h"
#include "tools/lab/lab.h"

struct run_options {
    struct lab_request request;
    const char *out;
    const char *title;
    bool check, json, quiet, help;
    const char **kept; /* the arguments that shape the results */
    size_t kept_count;
    size_t scenario_count; /* that run_options_parse_one has seen */
    /* The rest is private. */
    struct ini_source *sources;
    const char **values;
    struct config_patch seed;
};

/* `arguments` must outlive `options`. Release it whether or not this fails. */
int run_options_parse(const char *const *arguments, size_t count, struct run_options *options,
                      struct error *error);

/* The same where several scenarios may be given: it takes the nth, and leaves out the others. */
int run_options_parse_one(const char *const *arguments, size_t count, size_t scenario,
                          struct run_options *options, struct error *error);
void run_options_release(struct run_options *options);

void print_help(FILE *out);
