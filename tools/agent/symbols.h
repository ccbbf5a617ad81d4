/* Finding a function in a shared library, without running any of the library. */
#pragma once

#include "lib/error.h"

/*
 * Finds the file offset of the function's default version. libibverbs has two versions of each
 * function, and libbpf 1.1 refuses to choose between them.
 */
int symbol_offset(const char *path, const char *name, size_t *offset, struct error *error);
