/* Single values as people read them. The end of a key names the unit: _bytes, _ns or _bps. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Writes UTF-8 text with its control characters escaped, so that none can drive the terminal. */
void print_escaped(FILE *out, const char *text, size_t length);

/* Each returns a string to free, or null if memory ran out. A null `value` reads as JSON's. */
char *cell_text(const char *key, json_t *value);
char *cell_label(const char *key); /* the key without its unit */
