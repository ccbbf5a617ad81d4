/* `rocesw-lab tune`: searches for watermarks, with a whole run for each trial. */
#pragma once

#include <stddef.h>

/* Takes the words after the command's name, prints its own errors and returns the exit status. */
int tune_command(const char *const *arguments, size_t count);
