/* `rocesw-lab compare`: finished runs side by side. */
#pragma once

#include <stddef.h>

/* Takes the words after the command's name, prints its own errors and returns the exit status. */
int compare_command(const char *const *arguments, size_t count);
