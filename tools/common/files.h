/* Writes a set of output files: all of them whole, or none. Errors name the path and the cause. */
#pragma once

#include <stdio.h>

#include "lib/error.h"

struct output_file {
    const char *name;
    /* Returns 0, or -ENOMEM. The stream's own errors are found by the caller. */
    int (*write)(FILE *out, const void *subject);
    const void *subject;
};

/* Makes the folder and its parents, and checks that these outputs could be written there. */
int files_prepare(const char *folder, const struct output_file *outputs, size_t count,
                  struct error *error);

/* Refuses a folder with the file `name`, which shows that it holds `what`. */
int files_refuse_existing(const char *folder, const char *name, const char *what,
                          struct error *error);

/* Writes temporary files, then renames them in order. Signals are blocked until that is done. */
int files_write(const char *folder, const struct output_file *outputs, size_t count,
                struct error *error);

/* Removes those of the outputs that exist. */
int files_remove(const char *folder, const struct output_file *outputs, size_t count,
                 struct error *error);

/* Writes a `json_t`. */
int json_output(FILE *out, const void *value);

/* Writes a `struct sheet`. */
int sheet_output(FILE *out, const void *sheet);

/* Reports a failure to write standard output. */
int stdout_flush(struct error *error);
