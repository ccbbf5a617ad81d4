/* The command line of rocesw-gen, which is read into layers of INI configuration. */
#pragma once

#include <stdio.h>

#include "lib/config/ini.h"

struct gen_options {
    bool json;
    bool check;
    bool help;
    bool version;
};

/* Adds to `ini` the ports, then the files, then the settings, each overriding those before. */
int gen_options_parse(const char *const *arguments, size_t count, struct gen_options *options,
                      struct ini *ini, struct error *error);

void gen_print_help(FILE *out);
