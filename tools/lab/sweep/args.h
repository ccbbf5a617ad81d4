/* The command lines of `compare` and `sweep`. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

struct arg_reader {
    const char *const *next, *const *end;
    int result; /* -EINVAL once an option lacks its value */
    struct error *error;
};

/* Each takes the next word, if it is that option. A value follows '=' or is the word after. */
bool args_take_flag(struct arg_reader *args, const char *flag, const char *short_flag, bool *value);
bool args_take_option(struct arg_reader *args, const char *flag, const char **value);

/* Prints the error, if `result` is one, and returns `status` for it; otherwise 0. */
int exit_status(int result, const struct error *error, int status);
