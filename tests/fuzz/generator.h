/* rocesw-gen's files and flags, as far as its checked configuration. */
#pragma once

#include <stddef.h>

void read_generator_file(const char *text, size_t length);
void read_generator_flags(const char *text, size_t length);
void seed_generator(void);
